"""The check, as the queue sees it."""

from webui.admission.inputs import checked_adapter, checked_base, checked_data, checked_url
from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.workspace import Workspace
from webui.kinds.kind import Admission, Kind
from webui.kinds.verify.result import VerifyResult
from webui.kinds.verify.spec import VerifySpec
from webui.models.locate import canonical_name


def _admit(spec: VerifySpec, admission: Admission) -> list[VerifySpec]:
    workspace = admission.workspace
    target = checked_url(spec.target) if spec.is_url else canonical_name(spec.target, workspace)
    adapter = checked_adapter(spec.adapter, workspace) if spec.adapter else None
    data = checked_data(spec.data)
    return [spec.changed(target=target, adapter=adapter, data=data, base=checked_base(spec.base, workspace))]


def _need(spec: VerifySpec, workspace: Workspace) -> Need | None:
    return None if spec.is_url else engine_need(spec, spec.target, workspace)


KIND = Kind(
    spec=VerifySpec,
    worker="webui.kinds.verify.worker:verify",
    early_engines=lambda spec: 0 if spec.is_url else 1,
    result=VerifyResult,
    admit=_admit,
    need=_need,
)
