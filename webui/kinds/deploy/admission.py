"""Refuse a deployment that can't work, and give it its name and its gateway's port."""

import shlex
from itertools import count
from pathlib import Path

from webui.core.fields import as_name
from webui.core.problems import error
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.gateway.spec import GatewaySpec
from webui.kinds.inputs import checked_adapter, checked_model, require_distinct
from webui.kinds.kind import Admission
from webui.models.folder import gguf_in
from webui.models.locate import local_folder
from webui.serve.launch import flag_name
from webui.serve.registry import engine_for_format, engines
from webui.system.keys import Keys
from webui.system.processes import port_is_free

FIRST_PORT = 8600
# Engines listen on a private socket, behind the gateway's names and keys.
_ADDRESS_FLAGS = ("--host", "--port", "--uds", "--served-model-name", "--alias", "-a")
_SECRET_FLAGS = ("--api-key", "--api-key-file", "--hf-token", "-hft")  # their values would end up in the spec


def admit(spec: DeploySpec, admission: Admission) -> list[DeploySpec]:
    workspace = admission.workspace
    model = checked_model(spec.model, workspace)
    adapters = [checked_adapter(checked_model(adapter, workspace), workspace) for adapter in spec.adapters]
    spec = spec.changed(model=model, name=spec.name or as_name(Path(model).name), adapters=adapters)
    _check_options(spec)

    folder = local_folder(model, workspace)
    model_format = "gguf" if folder and gguf_in(folder) else "safetensors"
    engine = engines()[spec.engine] if spec.engine else engine_for_format(model_format)
    if model_format in engine.formats:  # otherwise the job explains the mismatch, and offers a way out
        engine.require_installed()

    Keys(workspace).adopt_variable()
    return [spec.changed(port=_gateway_port(spec, admission, must_be_free=True))]


def admit_as_later_step(spec: DeploySpec, admission: Admission) -> DeploySpec:
    """Admits the deployment of `train --deploy`. Its model does not exist yet, and its port need not be free yet."""
    _check_options(spec)
    Keys(admission.workspace).adopt_variable()
    return spec.changed(port=_gateway_port(spec, admission, must_be_free=False))


def _check_options(spec: DeploySpec) -> None:
    """Makes the checks that need no model, and so hold for every deployment."""
    adapter_names = [as_name(Path(adapter).name) for adapter in spec.adapters]
    require_distinct([spec.job_name, *adapter_names])
    _check_flags(spec.engine_flags or "")


def _check_flags(engine_flags: str) -> None:
    try:
        words = shlex.split(engine_flags)
    except ValueError as cause:
        raise error("invalid_option.quoting", cause=cause) from None
    for word in words:
        flag = flag_name(word)
        for reserved in _ADDRESS_FLAGS + _SECRET_FLAGS:
            is_abbreviation = len(flag) > 3 and reserved.startswith(flag)  # which vLLM takes for the whole flag
            if flag == reserved or is_abbreviation:
                raise error("invalid_option.reserved", flag=flag)


def _gateway_port(spec: DeploySpec, admission: Admission, must_be_free: bool) -> int:
    """Returns the port, and remembers it. It never moves by itself, because users' programs hold the URL."""
    own_ports = {active.port for active in admission.active if isinstance(active, GatewaySpec)}

    def is_usable(port: int) -> bool:
        return port in own_ports or port_is_free(port)

    usable_ports = filter(is_usable, count(FIRST_PORT))
    port = spec.port or admission.workspace.setting("port") or next(usable_ports)
    if must_be_free and not is_usable(port):
        other = next(usable_ports)
        raise error("port_in_use.gateway", port=port, free=other, action=spec.changed(port=other))
    admission.workspace.remember("port", port)
    return port
