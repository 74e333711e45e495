"""Which engine answers to which name. A deployment writes its route once it has passed; the gateway reads them."""

import socket
import time

from pydantic import BaseModel, Field

from webui.core.workspace import Workspace, read_json, write_json


class Route(BaseModel):
    name: str
    job: str
    socket: str
    confirmed: bool = False  # a chat sent to the gateway has reached it
    trial_key: str = ""  # the digest of the key for that chat
    max_requests: int | None = None
    back_by: float = 0  # its engine crashed, and should be up again by this time
    created: int = Field(default_factory=lambda: int(time.time()))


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
    """Returns the routes whose socket answers. A route's file outlives its engine."""
    return [route for route in written(workspace) if is_listening(route.socket)]
