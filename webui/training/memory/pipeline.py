"""Plan a training and the jobs that take its result to an endpoint, so that each of them fits the machine's cards."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from webui.admission.sizing import Footprint, cards_among
from webui.core.i18n import Translator
from webui.core.problems import Problem, problem, warning
from webui.models.catalog import default_model
from webui.models.size.shape import Shape
from webui.serve.engine import Engine
from webui.serve.registry import engine_for_format, engines, installed_gpu_engine
from webui.system import programs
from webui.system.devices import Device
from webui.training.config import TrainSpec
from webui.training.memory import estimation

_GIGABYTE = 2**30
_MIN_OFFERED_LENGTH = 256

# What the endpoint serves: a whole model in 16 bits, the adapter on its quantized base, or an export in 4 bits.
Served = Literal["whole", "adapter", "int4"]


@dataclass(frozen=True)
class PipelineStep:
    kind: str
    device: str  # several have commas between
    engine: str  # that checks its result, or serves it
    bytes: int  # on each of those devices


@dataclass(frozen=True)
class _Serving:
    served: Served
    footprint: Footprint
    engine: Engine
    devices: list[Device]

    @property
    def fits(self) -> bool:
        return not self.devices[0].is_card or self.footprint.fits(self.devices, self.engine)

    def step(self, kind: str, engine: Engine) -> PipelineStep:
        on_cards = self.devices[0].is_card
        total = self.footprint.on_cards(self.devices, engine) if on_cards else self.footprint.on_cpu()
        return PipelineStep(kind, _ids(self.devices), engine.name, total // len(self.devices))


@dataclass(frozen=True)
class Pipeline:
    asked: TrainSpec
    training: estimation.MemoryEstimate
    served: Served
    serving_bytes: int  # also where no deployment was asked for
    steps: list[PipelineStep]
    refusal: Problem | None  # why it is not started, with what would fit

    @property
    def fits(self) -> bool:
        return self.training.fits and self.refusal is None

    @property
    def problems(self) -> list[Problem]:
        if self.refusal:
            return [self.refusal]
        return self.training.notes(self.asked) + ([self.way_note] if self.way_note else [])

    @property
    def way_note(self) -> Problem | None:
        if not self.asked.deploy or self.served == "whole":
            return None
        return warning(f"made_to_fit.serves_{self.served}", needed=self.serving_bytes / _GIGABYTE)

    def lines(self, words: Translator) -> list[str]:
        """Returns the training's estimate against each device and, where no step says it, the memory to serve."""
        serving = [] if self.asked.deploy else [words("ui.fit.serving", needed=self.serving_bytes / _GIGABYTE)]
        return [*self.training.lines(words), *serving]

    def step_cells(self, words: Translator) -> list[tuple[str, str, str, str]]:
        """Returns each step's title, device, engine and memory, in the reader's language."""
        return [
            (
                words(f"ui.fit.step.{step.kind}"),
                step.device,
                words("ui.fit.builtin") if step.engine == "builtin" else engines()[step.engine].title,
                f"{step.bytes / _GIGABYTE:.1f} GB",
            )
            for step in self.steps
        ]

    def public_steps(self) -> list[dict[str, Any]]:
        return [asdict(step) for step in self.steps]


def _ids(devices: list[Device]) -> str:
    return ",".join(device.id for device in devices)


def plan_pipeline(spec: TrainSpec, shape: Shape, lengths: estimation.Lengths, devices: list[Device]) -> Pipeline:
    """`devices` has the CPU last."""
    training = estimation.choose(spec, shape, lengths, devices)
    ways = list(_ways_to_serve(training.spec, shape, devices))
    serving = next((way for way in ways if way.fits), None) or min(ways, key=_total_bytes)

    builtin = engine_for_format("safetensors")
    steps = [PipelineStep("train", _ids(training.devices), builtin.name, training.needed_bytes)]
    if spec.deploy:
        if serving.served == "int4":
            steps.append(serving.step("export", serving.engine))
        elif serving.served == "whole" and spec.method != "full":
            steps.append(serving.step("merge", builtin))
        steps.append(serving.step("deploy", serving.engine))

    refusal = None if spec.slurm_partition else training_refusal(spec, training, shape, lengths, devices)
    if spec.deploy and not refusal and not serving.fits:
        refusal = problem(
            "out_of_memory.serving",
            model=Path(spec.model).name,
            needed=_total_bytes(serving) / _GIGABYTE,
            total=_gigabytes(serving.devices),
            action=spec.changed(deploy=False),
        )
    return Pipeline(spec, training, serving.served, _total_bytes(serving), steps, refusal)


def _total_bytes(way: _Serving) -> int:
    return way.step("deploy", way.engine).bytes * len(way.devices)


def _gigabytes(devices: list[Device]) -> float:
    return sum(device.total_bytes for device in devices) / _GIGABYTE


def _ways_to_serve(chosen: TrainSpec, shape: Shape, devices: list[Device]) -> Iterator[_Serving]:
    """Yields them in the order of preference: on one card before several, and the exact ones first."""
    builtin = engine_for_format("safetensors")
    adapter = Footprint(shape, chosen.precision or shape.dtype, nf4=chosen.quantize == "nf4")
    whole = adapter if chosen.method == "full" else adapter.merged()
    named = None if "," in (chosen.devices or "") else chosen.devices  # the later jobs get only a single one
    cards = cards_among(devices, named)
    if not cards:
        yield _Serving("whole", whole, builtin, [next(device for device in devices if named in (None, device.id))])
        return

    whole_cards = [card for card in cards if not card.is_slice]
    is_plain_lora = chosen.method in ("lora", "rslora") and not chosen.add_tokens
    needs_builtin = adapter.nf4 or shape.quantization == "bitsandbytes" or not is_plain_lora
    for group in [cards[:1], whole_cards] if len(whole_cards) > 1 else [cards[:1]]:
        yield _Serving("whole", whole, whole.fastest_engine(group), group)
        if adapter.nf4 or shape.loaded_bits:
            yield _Serving("adapter", adapter, builtin if needs_builtin else adapter.fastest_engine(group), group)

    fastest = installed_gpu_engine()  # the built-in engine would unpack the export again
    if fastest and programs.find("llmcompressor") and not shape.experts:
        packed = replace(whole, shape=whole.shape.model_copy(update={"stored_bits": 4}), precision="bfloat16")
        yield _Serving("int4", packed, fastest, cards[:1])


def training_refusal(
    asked: TrainSpec, found: estimation.MemoryEstimate, shape: Shape, lengths: estimation.Lengths, devices: list[Device]
) -> Problem | None:
    """Returns why a training is not started on a card, with a change that would fit.

    A user who has chosen the quantization may try anyway. So may anyone on a CPU, which has swap.
    """
    if found.fits or asked.quantize or not found.devices[0].is_card:
        return None
    card = min(found.devices, key=lambda device: device.total_bytes)
    facts: dict[str, Any] = {
        "model": Path(asked.model).name,
        "needed": found.needed_bytes / _GIGABYTE,
        "total": _gigabytes([card]),
    }
    with_lora = asked.changed(method="lora")
    if asked.method in ("full", "dora") and estimation.choose(with_lora, shape, lengths, devices).fits:
        return problem("out_of_memory.needs_lora", action=with_lora, **facts)
    limit = 2 ** (lengths.longest - 1).bit_length()
    while (limit := limit // 2) >= _MIN_OFFERED_LENGTH:
        if estimation.choose(asked, shape, lengths.cut(limit), devices).fits:
            return problem("out_of_memory.needs_shorter", limit=limit, action=asked.changed(max_length=limit), **facts)
    smaller = default_model(card.total_bytes)
    return problem("out_of_memory.needs_smaller", smaller=smaller, action=with_lora.changed(model=smaller), **facts)
