"""Which engine serves a model. It never changes unannounced, and one that the user named never changes at all."""

from dataclasses import dataclass, field

from webui import programs
from webui.fields import as_name
from webui.models.folder import has_template, read_template
from webui.models.locate import Source
from webui.models.shape import loaded_bits
from webui.models.tensors import fingerprint, same_fingerprint
from webui.problems import Problem, ProblemError, error, problem, warning
from webui.serve.external.vllm_flags import adapter_obstacle, base_obstacle
from webui.serve.launch import Launch
from webui.specs import DeploySpec, EngineName, ExportSpec


@dataclass
class Choice:
    engine: EngineName
    merge_first: bool = False
    notes: list[Problem] = field(default_factory=list)


def native_engine(source: Source) -> EngineName:
    """The one that needs least, for a check or a chat."""
    return "llama.cpp" if source.gguf else "builtin"


def _require_one_base(launch: Launch) -> None:
    for name, each in launch.adapters.items():
        is_same = launch.source.format == "safetensors" and (
            each.weights == launch.source.weights
            or same_fingerprint(fingerprint(each.weights), fingerprint(launch.source.weights))
        )
        if not is_same or (each.quantize, each.vision) != (launch.settings.quantize, launch.settings.vision):
            raise error("wrong_base.shared", adapter=name, trained=each.base, used=launch.source.base)
        if read_template(each.tokenizer) != launch.template:
            raise error("prompt_mismatch.shared", adapter=name)


def choose(spec: DeploySpec, launch: Launch, on_gpu: bool) -> Choice:
    source, builtin = launch.source, spec.changed(engine="builtin", engine_flags=None)
    _require_one_base(launch)
    if source.format != "safetensors":
        if spec.engine not in (None, engine := native_engine(source)):
            raise error(
                "engine_unsupported.format", engine=spec.engine, format=source.format, action=spec.changed(engine=None)
            )
        return Choice(engine)
    if spec.engine == "llama.cpp":
        export = ExportSpec(model=spec.model, format="gguf", name=as_name(launch.name) + "-gguf")
        raise error("engine_unsupported.not_gguf", model=spec.model, action=export)
    if spec.engine == "builtin" or (spec.engine is None and not on_gpu):
        return Choice("builtin")
    if spec.engine is None and programs.find("vllm") is None:
        return Choice("builtin", notes=[warning("engine_missing.slower")])

    obstacle = base_obstacle(launch.settings)
    if not has_template(launch.settings.tokenizer):
        obstacle = obstacle or problem("engine_unsupported.no_template")
    of_adapter = next(filter(None, map(adapter_obstacle, launch.served.values())), None)
    # Merging into a base that the built-in engine keeps packed would make it several times as large.
    if of_adapter and not (obstacle or launch.adapters or loaded_bits(source.weights)):
        return Choice("vllm", True, [warning("engine_changed.merged", cause=of_adapter)])
    if (obstacle := obstacle or of_adapter) is None:
        return Choice("vllm")
    if spec.engine:
        raise ProblemError(obstacle.model_copy(update={"action": builtin}))
    return Choice("builtin", notes=[warning("engine_changed.builtin", cause=obstacle)])
