"""The gateway job, as the queue sees it."""

from webui.core.events import Result
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.kind import Kind


class GatewayResult(Result):
    url: str | None = None


KIND = Kind(
    spec=GatewaySpec,
    worker="webui.service.gateway:serve",  # it queues jobs, so it stands above the queue
    result=GatewayResult,
    is_on_demand=True,
    is_companion=True,
)
