"""The options of the gateway. A deployment submits it, and no user does."""

from typing import Literal

from webui.core.spec import JobSpec


class GatewaySpec(JobSpec):
    """The port in front of all deployments."""

    kind: Literal["gateway"] = "gateway"
    port: int

    @property
    def job_name(self) -> str:
        return str(self.port)
