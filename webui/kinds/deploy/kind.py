"""The deployment, as the queue sees it."""

from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.workspace import Workspace
from webui.kinds.deploy.admission import admit, with_free_port
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.kind import Kind
from webui.models.size.memory import WANTED_CACHE_TOKENS
from webui.serve.registry import engines


def _need(spec: DeploySpec, workspace: Workspace) -> Need:
    return engine_need(
        spec,
        spec.model,
        workspace,
        "deployment",
        engine=engines()[spec.engine] if spec.engine else None,
        prefers_fastest=True,
        context=spec.max_length,
        wanted_tokens=WANTED_CACHE_TOKENS,
    )


def _gateway(spec: DeploySpec) -> GatewaySpec | None:
    return GatewaySpec(port=spec.port) if spec.port else None


KIND = Kind(
    spec=DeploySpec,
    worker="webui.kinds.deploy.worker:deploy",
    result=DeployResult,
    admit=admit,
    settle=with_free_port,
    need=_need,
    companion=_gateway,
)
