"""Which engine answers to which name. A deployment writes its route once it has passed; the gateway reads them."""

import socket
import time

from pydantic import BaseModel, Field

from webui.core.workspace import Workspace, read_json, write_json
from webui.system.processes import ProcessId, is_running


class Route(BaseModel):
    name: str
    job: str
    socket: str
    version: int | None = None  # of the name
    served_model: str | None = None  # what answers, without any folder
    system: str | None = None  # the system prompt that a request without one gets
    logs_requests: bool = False
    min_logprob: float | None = None  # a less probable reply is declined
    confirmed: bool = False  # a chat sent to the gateway has reached it
    trial_key: str = ""  # the digest of the key for that chat
    max_requests: int | None = None
    max_choices: int = 1  # of one request's `n`, that are generated at once
    is_stalled: bool = False  # its engine makes no progress
    worker: ProcessId | None = None  # the process that starts its engine again after a crash
    created: int = Field(default_factory=lambda: int(time.time()))

    @property
    def is_deployed(self) -> bool:
        """Whether the name answers, or soon will again. A route's file outlives its deployment."""
        return is_running(self.worker) if self.worker else is_listening(self.socket)

    @property
    def is_answering(self) -> bool:
        return not self.is_stalled and is_listening(self.socket)


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(path) == 0


def publish(workspace: Workspace, route: Route) -> None:
    """Takes the name over in one step from any deployment that had it."""
    write_json(workspace.routes / f"{route.name}.json", route.model_dump())


def written(workspace: Workspace) -> list[Route]:
    """Returns every route on disk, also those whose engine has ended."""
    return [Route.model_validate(read_json(file)) for file in sorted(workspace.routes.glob("*.json"))]


def find(workspace: Workspace, name: str) -> Route | None:
    # By content, not by file name: the name may come from a request.
    return next((route for route in written(workspace) if route.name == name), None)


def live(workspace: Workspace) -> list[Route]:
    return [route for route in written(workspace) if route.is_deployed]
