"""Choose the engine for a deployment. A change of engine is always announced, and one that the user named is kept."""

from dataclasses import dataclass, field

from webui.admission.sizing import Footprint
from webui.core.fields import as_name
from webui.core.problems import Problem, ProblemError, error, warning
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.models.prompting.system_prompt import stored_template, without_system
from webui.models.size.shape import loaded_bits, shape_of
from webui.models.stored.tensors import fingerprint, same_fingerprint
from webui.serve.engine import Engine
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines, gpu_engine
from webui.system.devices import Device


@dataclass
class Choice:
    engine: Engine
    merge_first: bool = False
    notes: list[Problem] = field(default_factory=list)


def choose(spec: DeploySpec, launch: Launch, cards: list[Device]) -> Choice:
    """`cards` are those that the job holds."""
    _require_one_base(launch)
    default = default_engine(launch.source)
    fastest = gpu_engine()
    if spec.engine:
        engine = engines()[spec.engine]
        _require_format(spec, launch, engine)
    elif not cards or launch.source.format not in fastest.formats:
        engine = default
    elif not fastest.is_installed():
        return Choice(default, notes=[warning("engine_missing.slower")])
    elif fastest.model_obstacle(launch) or Footprint.of(launch.source, fastest).fastest_engine(cards) is fastest:
        engine = fastest
    else:
        return Choice(default, notes=[warning("engine_changed.memory")])

    obstacle = engine.model_obstacle(launch) or _adapter_obstacle(engine, launch)
    if obstacle is None:
        return Choice(engine)
    if _merging_would_help(engine, launch, cards):
        return Choice(engine, merge_first=True, notes=[warning("engine_changed.merged", cause=obstacle)])
    if spec.engine:
        raise ProblemError(obstacle.with_action(spec.on_engine(default.name)))
    return Choice(default, notes=[warning("engine_changed.builtin", cause=obstacle)])


def _require_one_base(launch: Launch) -> None:
    """Adapters that share a server must have the same base, loaded in the same way, and the same chat template."""
    main = launch.settings
    for name, adapter in launch.adapters.items():
        has_same_weights = launch.source.format == "safetensors" and (
            adapter.weights == launch.source.weights
            or same_fingerprint(fingerprint(adapter.weights), fingerprint(launch.source.weights))
        )
        is_loaded_alike = adapter.quantize == main.quantize and adapter.vision == main.vision
        if not (has_same_weights and is_loaded_alike):
            raise error("wrong_base.shared", adapter=name, trained=adapter.base, used=launch.source.base)
        if without_system(stored_template(adapter)) != launch.template:
            raise error("prompt_mismatch.shared", adapter=name)


def _require_format(spec: DeploySpec, launch: Launch, engine: Engine) -> None:
    model_format = launch.source.format
    if model_format in engine.formats:
        return
    if model_format == "safetensors" and "gguf" in engine.formats:
        export = ExportSpec(model=spec.model, format="gguf", name=f"{as_name(launch.name)}-gguf")
        raise error("engine_unsupported.not_gguf", model=spec.model, action=export)
    raise error("engine_unsupported.format", engine=engine.name, format=model_format, action=spec.changed(engine=None))


def _adapter_obstacle(engine: Engine, launch: Launch) -> Problem | None:
    for source in launch.served.values():
        if obstacle := engine.adapter_obstacle(source):
            return obstacle
    return None


def _merging_would_help(engine: Engine, launch: Launch, cards: list[Device]) -> bool:
    has_one_adapter = not launch.adapters
    would_grow = bool(loaded_bits(launch.source.weights))  # a base that stays packed is several times as large merged
    # A merge may be written in float32, to keep the update.
    would_fit = not cards or Footprint(shape_of(launch.source.weights), "float32").fits(cards, engine)
    return has_one_adapter and not would_grow and would_fit and engine.model_obstacle(launch) is None
