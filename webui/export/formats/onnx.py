"""One static graph, for ONNX Runtime."""

from webui.core.problems import error
from webui.export.format import Conversion, Format
from webui.models.folder import layers_without_kv_cache
from webui.models.locate import Source
from webui.models.size.sizes import sizes_of
from webui.system import programs


def _require_possible(source: Source) -> None:
    sizes = sizes_of(source.weights)
    if recurrent_layers := layers_without_kv_cache(sizes.config):
        raise error("export_unsupported.recurrent", type=sizes.family.model_type, layer=min(recurrent_layers))


def _require_installed(_quant: str | None) -> None:
    programs.require_module("onnxscript")
    programs.require_module("onnxruntime")


def _write(conversion: Conversion) -> None:
    from webui.export import to_onnx

    to_onnx.write(conversion.whole_model("float32"), conversion.folder)


FORMAT = Format(
    name="onnx",
    order=20,
    runtime="ONNX Runtime",
    write=_write,
    require_possible=_require_possible,
    require_installed=_require_installed,
)
