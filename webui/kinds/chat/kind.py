"""The chat job, as the queue sees it."""

from webui.admission.inputs import checked_model
from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.workspace import Workspace
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.result import ServerResult
from webui.kinds.kind import Admission, Kind

_CACHE_TOKENS = 16_384  # one long conversation


def _admit(spec: ChatSpec, admission: Admission) -> list[ChatSpec]:
    return [spec.changed(model=checked_model(spec.model, admission.workspace))]


def _need(spec: ChatSpec, workspace: Workspace) -> Need:
    return engine_need(spec, spec.model, workspace, "chat", wanted_tokens=_CACHE_TOKENS)


KIND = Kind(
    spec=ChatSpec,
    worker="webui.kinds.chat.worker:load_for_chat",
    result=ServerResult,
    admit=_admit,
    need=_need,
    is_on_demand=True,
)
