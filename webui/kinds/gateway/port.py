"""The gateway's port. It never moves by itself, because users' programs hold the URL."""

from itertools import count

from webui.core.problems import error
from webui.core.spec import JobSpec
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.kind import Admission
from webui.system.processes import port_is_free

FIRST_PORT = 8600


def choose_port(spec: JobSpec, asked: int | None, admission: Admission, must_be_free: bool = True) -> int:
    """Returns the port for a job that has a `port` option, and remembers it."""
    own_ports = {active.port for active in admission.active if isinstance(active, GatewaySpec)}

    def is_usable(port: int) -> bool:
        return port in own_ports or port_is_free(port)

    usable_ports = filter(is_usable, count(FIRST_PORT))
    port = asked or admission.workspace.setting("port") or next(usable_ports)
    if must_be_free and not is_usable(port):
        other = next(usable_ports)
        raise error("port_in_use.gateway", port=port, free=other, action=spec.changed(port=other))
    admission.workspace.remember("port", port)
    return port
