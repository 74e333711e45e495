"""Refuse a deployment that can't work, and give it its name and its gateway's port."""

from pathlib import Path

from webui.admission.inputs import checked_adapter, checked_data, checked_model, require_distinct, split_flags
from webui.core.events import Events
from webui.core.fields import as_name
from webui.core.problems import error
from webui.data import dataset
from webui.data.options import DataOptions
from webui.data.scorers.registry import require_installed
from webui.evaluation.predicting import Calibrator
from webui.kinds.deploy.spec import MIN_GATE_ROWS, DeploySpec
from webui.kinds.gateway.port import choose_port, require_usable, usual_or_free_port
from webui.kinds.kind import Admission
from webui.models.folder import gguf_in
from webui.models.locate import local_folder
from webui.serve.launch import flag_name
from webui.serve.registry import engine_for_format, engines
from webui.system.keys import Keys

# Engines listen on a private socket, behind the gateway's names and keys.
_ADDRESS_FLAGS = ("--host", "--port", "--uds", "--served-model-name", "--alias", "-a")
_SECRET_FLAGS = ("--api-key", "--api-key-file", "--hf-token", "-hft")  # their values would end up in the spec


def admit(spec: DeploySpec, admission: Admission) -> list[DeploySpec]:
    workspace = admission.workspace
    model = checked_model(spec.model, workspace)
    adapters = [checked_adapter(checked_model(adapter, workspace), workspace) for adapter in spec.adapters]
    spec = spec.changed(model=model, name=spec.name or as_name(Path(model).name), adapters=adapters)
    _check_options(spec)
    spec = spec.changed(gate=_checked_gate(spec))

    folder = local_folder(model, workspace)
    if spec.target_accuracy:
        Calibrator(folder, workspace).require_enough(spec.target_accuracy)
    model_format = "gguf" if folder and gguf_in(folder) else "safetensors"
    engine = engines()[spec.engine] if spec.engine else engine_for_format(model_format)
    if model_format in engine.formats:  # otherwise the job explains the mismatch, and offers a way out
        engine.require_installed()

    Keys(workspace).adopt_variable()
    return [spec.changed(port=choose_port(spec, spec.port, admission))]


def admit_as_later_step(spec: DeploySpec, admission: Admission) -> DeploySpec:
    """Admits the deployment of `train --deploy`. Its model does not exist yet, and its port is chosen as it starts."""
    _check_options(spec)
    Keys(admission.workspace).adopt_variable()
    return spec


def with_free_port(spec: DeploySpec, admission: Admission, events: Events) -> DeploySpec:
    """Another program may have taken the port since the job was queued."""
    if spec.port is None:
        return spec.changed(port=usual_or_free_port(admission, events))
    require_usable(spec, spec.port, admission)
    return spec


def _check_options(spec: DeploySpec) -> None:
    """Makes the checks that need no model, and so hold for every deployment."""
    adapter_names = [as_name(Path(adapter).name) for adapter in spec.adapters]
    require_distinct([spec.job_name, *adapter_names])
    if spec.log_requests and spec.stop_logging:
        raise error("invalid_option.together", one="--log-requests", other="--stop-logging")
    if spec.target_accuracy and spec.adapters:
        raise error("invalid_option.together", one="--target-accuracy", other="--adapters")
    _check_flags(spec.engine_flags or "")


def _checked_gate(spec: DeploySpec) -> str | None:
    if spec.gate is None:
        if spec.gate_score:
            raise error("invalid_option.missing", option="--gate")
        return None
    if spec.adapters:
        raise error("invalid_option.together", one="--gate", other="--adapters")
    require_installed(spec.gate_score)
    beginning = dataset.read_beginning(DataOptions(data=spec.gate))
    rows = sum(bool(row.messages) for row in beginning.rows)
    if beginning.is_whole and rows < MIN_GATE_ROWS:
        raise error("gate.few_rows", rows=rows, least=MIN_GATE_ROWS)
    return checked_data(spec.gate)


def _check_flags(engine_flags: str) -> None:
    for word in split_flags(engine_flags):
        flag = flag_name(word)
        for reserved in _ADDRESS_FLAGS + _SECRET_FLAGS:
            is_abbreviation = len(flag) > 3 and reserved.startswith(flag)  # which vLLM takes for the whole flag
            if flag == reserved or is_abbreviation:
                raise error("invalid_option.reserved", flag=flag)
