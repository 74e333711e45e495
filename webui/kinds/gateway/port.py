"""The gateway's port. It never moves unsaid, because users' programs hold the URL."""

from itertools import count

from webui.core.events import Events
from webui.core.problems import error, warning
from webui.core.spec import JobSpec
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.kind import Admission
from webui.system.processes import port_is_free

FIRST_PORT = 8600


def _is_usable(port: int, admission: Admission) -> bool:
    return GatewaySpec(port=port) in admission.active or port_is_free(port)


def _first_usable(admission: Admission) -> int:
    return next(port for port in count(FIRST_PORT) if _is_usable(port, admission))


def require_usable(spec: JobSpec, port: int, admission: Admission) -> None:
    """`spec` is of a job that has a `port` option."""
    if not _is_usable(port, admission):
        other = _first_usable(admission)
        raise error("port_in_use.gateway", port=port, free=other, action=spec.changed(port=other))


def choose_port(spec: JobSpec, asked: int | None, admission: Admission) -> int:
    """Returns the port for a job, and remembers it."""
    port = asked or admission.workspace.setting("port") or _first_usable(admission)
    require_usable(spec, port, admission)
    admission.workspace.remember("port", port)
    return port


def usual_or_free_port(admission: Admission, events: Events) -> int:
    """Returns the port for a job that nobody is there to ask about. If that is not the usual one, the job says so."""
    usual = admission.workspace.setting("port")
    port = usual if usual and _is_usable(usual, admission) else _first_usable(admission)
    if usual and port != usual:
        events.problem(warning("port_in_use.moved", port=usual, free=port))
    admission.workspace.remember("port", port)
    return port
