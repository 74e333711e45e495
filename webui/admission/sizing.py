"""The memory that a job needs to load a model into an engine. At most the model's config is downloaded for it."""

from dataclasses import dataclass, replace
from typing import Self

from webui.admission.need import Need, Role
from webui.core.problems import ProblemError
from webui.core.spec import ModelJob
from webui.core.workspace import Workspace
from webui.models.device_profile import CARD, CPU
from webui.models.folder import NF4_WITH_EXPERTS, ONNX, read_card
from webui.models.locate import Source, find_settings
from webui.models.precision import choose_precision
from webui.models.size.memory import LEAST_CACHE_TOKENS, USABLE_SHARE, serving_bytes
from webui.models.size.shape import Shape, shape_of
from webui.serve.engine import Engine
from webui.serve.launch import Launch
from webui.serve.registry import engine_for_format, installed_gpu_engine
from webui.system.devices import Device, list_devices

# What sizing raises for a model that is not here yet, or whose config is odd. The worker fetches it, or reports it.
UNKNOWN_SIZE = (ProblemError, TypeError, AttributeError, ZeroDivisionError)
_GIGABYTE = 2**30


@dataclass(frozen=True)
class Footprint:
    """What decides a model's size in an engine. The model may be one that a later job will make."""

    shape: Shape
    precision: str  # that it asks for
    nf4: bool = False
    can_stay_packed: bool = True  # in an engine that has kernels for its quantization

    @classmethod
    def of(cls, source: Source, engine: Engine | None = None) -> Self:
        shape = shape_of(source.weights)
        trained_in = read_card(source.adapter).precision if source.adapter else None
        can_stay_packed = engine is None or engine.adapter_obstacle(source) is None  # or it is merged first
        is_in_4_bits = source.quantize == NF4_WITH_EXPERTS if shape.experts else bool(source.quantize)
        return cls(shape, trained_in or shape.dtype, is_in_4_bits, can_stay_packed)

    def merged(self) -> Self:
        """Returns that of an adapter's merge, whose weights are no longer quantized."""
        is_quantized = self.nf4 or self.shape.stored_bits
        shape = self.shape.model_copy(update={"stored_bits": None, "loaded_bits": None})
        return replace(self, shape=shape, precision=self.precision if is_quantized else shape.dtype, nf4=False)

    def on_cpu(self) -> int:
        return serving_bytes(self.shape, CPU, "float32", self.nf4)

    def on_cards(self, cards: list[Device], engine: Engine, tokens: int = LEAST_CACHE_TOKENS) -> int:
        shape = self.shape
        if engine.keeps_packed and self.can_stay_packed:
            shape = shape.model_copy(update={"loaded_bits": shape.stored_bits})
        has_bfloat16 = all(card.has_bfloat16 for card in cards)
        precision = choose_precision("cuda", has_bfloat16, self.precision, shape.float16_is_safe)
        return engine.own_card_bytes + serving_bytes(shape, CARD, precision, self.nf4, tokens)

    def fits(self, cards: list[Device], engine: Engine) -> bool:
        """Returns whether these cards hold it together."""
        each_further_card = CARD.runtime_bytes + CARD.step_bytes + engine.own_card_bytes
        needed = self.on_cards(cards, engine) + (len(cards) - 1) * each_further_card
        return needed <= USABLE_SHARE * sum(card.total_bytes for card in cards)

    def fastest_engine(self, cards: list[Device]) -> Engine:
        """Returns the one that a deployment prefers, unless these cards hold the model only in the built-in one."""
        builtin = engine_for_format("safetensors")
        fastest = installed_gpu_engine()
        if fastest is None or (self.fits(cards, builtin) and not self.fits(cards, fastest)):
            return builtin
        return fastest


def cards_among(devices: list[Device], named: str | None = None) -> list[Device]:
    """Returns the NVIDIA cards that a job may get, the largest first."""
    cards = [device for device in devices if device.is_card and (named is None or device.id in named.split(","))]
    return sorted(cards, key=lambda card: -card.total_bytes)


def settings_for_sizing(model: str, workspace: Workspace, devices: list[Device]) -> Source:
    has_gpu = len(devices) > 1  # without one there is little to choose, so a download is not worth the wait
    return find_settings(model, workspace, download=has_gpu)


def least_need(spec: ModelJob, role: Role) -> Need:
    return Need(role=role, gpu_bytes=_GIGABYTE, cpu_bytes=_GIGABYTE, device=spec.devices)


def fastest_engine_for(source: Source, cards: list[Device]) -> Engine:
    """Returns the engine that a model is expected to be deployed on, if these are the cards to choose from."""
    fastest = installed_gpu_engine()
    if (
        fastest is None
        or source.format not in fastest.formats
        or fastest.model_obstacle(Launch(source=source, name=""))
    ):
        return engine_for_format(source.format)
    return Footprint.of(source, fastest).fastest_engine(cards[:1])


def engine_need(
    spec: ModelJob,
    model: str,
    workspace: Workspace,
    role: Role = "check",
    *,
    engine: Engine | None = None,
    prefers_fastest: bool = False,
    as_merged: bool = False,
    context: int | None = None,
    wanted_tokens: int = 0,
) -> Need:
    """Returns the need of a job that loads `model`, by default on its default engine.

    Its KV cache must hold `context`, and takes up to `wanted_tokens` where there is room.
    """
    devices = list_devices()
    cards = cards_among(devices, spec.devices)
    try:
        source = settings_for_sizing(model, workspace, devices)
        if source.format != "safetensors":
            files = [source.gguf] if source.gguf else source.weights.glob(f"{ONNX}*")
            size = int(1.2 * sum(file.stat().st_size for file in files)) + _GIGABYTE
            return Need(role=role, gpu_bytes=size, cpu_bytes=size, device=spec.devices)
        if engine is None:
            engine = fastest_engine_for(source, cards) if prefers_fastest else engine_for_format(source.format)
        footprint = Footprint.of(source).merged() if as_merged else Footprint.of(source, engine)
    except UNKNOWN_SIZE:
        return least_need(spec, role)

    least = footprint.on_cards(cards, engine)
    # A long context is no reason to spread over a second card.
    with_context = min(footprint.on_cards(cards, engine, context or 0), cards[0].total_bytes if cards else 0)
    return Need(
        role=role,
        gpu_bytes=max(least, with_context),
        wanted_gpu_bytes=footprint.on_cards(cards, engine, wanted_tokens) if wanted_tokens else 0,
        cpu_bytes=footprint.on_cpu(),
        device=spec.devices,
    )
