"""How a deployment takes its names at the gateway, keeps them, and gives them up to a successor."""

import time

from webui.core.events import Run
from webui.core.problems import ProblemError
from webui.kinds.deploy.versions import Versions
from webui.serve.client import Client
from webui.serve.gateway import routes
from webui.serve.gateway.routes import Route
from webui.system import keys

_GATEWAY_WAIT_SECONDS = 60
_GATEWAY_RETRY_SECONDS = 0.5


class HeldRoutes:
    """The confirmed routes that lead to one engine."""

    def __init__(self, run: Run) -> None:
        self._workspace = run.workspace
        self._job = run.job
        self._held: list[Route] = []
        self.successor: str | None = None  # the job that last took one of the names

    @property
    def take_traffic(self) -> bool:
        return bool(self._held)

    def other_owners(self) -> dict[str, Route]:
        """Returns the route of each name that another deployment is serving."""
        live_routes = routes.live(self._workspace)
        return {route.name: route for route in live_routes if route.job != self._job and route.confirmed}

    def try_out(self, new_routes: list[Route], url: str) -> None:
        """Publishes the routes unconfirmed, and raises unless a chat sent to the gateway reaches this job by each."""
        key = keys.new_key()
        for route in new_routes:
            routes.publish(self._workspace, route.model_copy(update={"trial_key": keys.digest(key)}))
            with Client(url=url, model=route.name, key=key) as client:
                _reach_through_gateway(client, self._job)

    def confirm(self, new_routes: list[Route]) -> None:
        """Takes the names for good, which tells the deployments that had them to end."""
        self._held = [route.model_copy(update={"confirmed": True}) for route in new_routes]
        for route in self._held:
            routes.publish(self._workspace, route)
            if route.version:
                Versions(self._workspace, route.name).note_serving(route.version)

    def refresh(self) -> None:
        """Gives up each name that a successor has confirmed, and takes back those whose successor failed."""
        for held in list(self._held):
            published = routes.find(self._workspace, held.name)
            if published is None:
                routes.publish(self._workspace, held)
            elif published.job == self._job:
                continue
            elif published.confirmed:
                self._held.remove(held)
                self.successor = published.job
            elif not routes.is_listening(published.socket):
                routes.publish(self._workspace, held)

    def mark_stalled(self, is_stalled: bool) -> None:
        """Makes the gateway tell clients at once to try again later, or lets them through again."""
        self._held = [route.model_copy(update={"is_stalled": is_stalled}) for route in self._held]
        for held in self._held:
            published = routes.find(self._workspace, held.name)
            if published and published.job == self._job:
                routes.publish(self._workspace, held)


def _reach_through_gateway(client: Client, job: str) -> None:
    """Raises unless the client's URL leads to this very job. An old process on the port would answer as fluently."""
    deadline = time.monotonic() + _GATEWAY_WAIT_SECONDS
    while True:
        try:
            client.confirm(job)
            return
        except ProblemError as failure:
            is_starting = failure.problem.key == "api_error.unreachable"
            is_busy = failure.problem.params.get("status") == 429  # clients that waited for this name came first
            may_recover = is_starting or is_busy
            if not may_recover or time.monotonic() > deadline:
                raise
        time.sleep(_GATEWAY_RETRY_SECONDS)
