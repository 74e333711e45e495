"""8-bit weights, with activations that are scaled at run time. llm-compressor makes them."""

from functools import partial

from webui.core.problems import error
from webui.export.format import Conversion, Format
from webui.models.locate import Source
from webui.models.size.sizes import sizes_of
from webui.system import programs


def _require_possible(source: Source) -> None:
    sizes = sizes_of(source.weights)
    if sizes.experts:
        raise error("export_unsupported.experts", type=sizes.family.model_type)


def _require_installed(_quant: str | None) -> None:
    programs.require("llmcompressor")
    programs.require_module("compressed_tensors")


def write_compressed(scheme: str, conversion: Conversion) -> None:
    from webui.export import calibration, to_compressed

    rows = calibration.calibration_rows(conversion)
    to_compressed.write(conversion.whole_model(None), conversion.folder, scheme, rows)


FORMAT = Format(
    name="fp8",
    order=30,
    runtime="vLLM",
    write=partial(write_compressed, "FP8_DYNAMIC"),
    require_possible=_require_possible,
    require_installed=_require_installed,
    is_for_gpu_engine=True,
)
