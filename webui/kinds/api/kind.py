"""The job that keeps the gateway running, as the queue sees it."""

from typing import Literal

from webui.core.fields import option
from webui.core.spec import UserJob
from webui.kinds.gateway.kind import GatewayResult
from webui.kinds.gateway.port import choose_port
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.kind import Admission, Kind
from webui.system.keys import Keys


class ApiSpec(UserJob):
    """Answer on the gateway's port even while nothing is deployed, so that programs can train through it."""

    kind: Literal["api"] = "api"
    port: int | None = option(None, "Port", "The gateway's port. By default the one used last.", ge=1, le=65535)


class ApiResult(GatewayResult):
    pass


def _admit(spec: ApiSpec, admission: Admission) -> list[ApiSpec]:
    Keys(admission.workspace).adopt_variable()
    return [spec.changed(port=choose_port(spec, spec.port, admission))]


KIND = Kind(
    spec=ApiSpec,
    worker="webui.kinds.api.worker:hold",
    result=ApiResult,
    admit=_admit,
    companion=lambda spec: GatewaySpec(port=spec.port) if spec.port else None,
)
