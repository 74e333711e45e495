"""Refuse an export that can't work, from the model's config, before anything is downloaded, merged or converted."""

from webui.admission.inputs import checked_data, checked_model
from webui.core.problems import ProblemError, error, parse
from webui.core.workspace import Workspace
from webui.export.config import COMPRESSED_FORMATS, DEFAULT_QUANT, SMALLEST, ExportSpec
from webui.export.gguf_format.support import CONVERTER, require_known_to_gguf_writer
from webui.kinds.kind import Admission
from webui.models.folder import layers_without_kv_cache
from webui.models.locate import Source, find_settings
from webui.models.precision import quantization
from webui.models.size.sizes import sizes_of
from webui.system import programs

QUANTS = ("f16", "q8_0", "q4_k_m")  # the finest first: if one fails its check, a coarser one would too


def require_exportable(spec: ExportSpec, source: Source) -> None:
    is_export = source.format != "safetensors"
    if is_export or (quantization(source.weights) and not source.adapter):
        raise error("missing_file.exported", model=spec.model)
    sizes = sizes_of(source.weights)
    if spec.format == "gguf" and programs.find(CONVERTER) is None:
        require_known_to_gguf_writer(source)
    if spec.format == "onnx":
        recurrent_layers = layers_without_kv_cache(sizes.config)
        if recurrent_layers:
            raise error("export_unsupported.recurrent", type=sizes.family, layer=min(recurrent_layers))
    if spec.format in COMPRESSED_FORMATS and sizes.experts:
        raise error("export_unsupported.experts", type=sizes.family)


def _refuse_impossible(spec: ExportSpec, workspace: Workspace) -> None:
    """Uses no network. A model that is not here yet is checked by its job, before its weights are downloaded."""
    try:
        source = find_settings(spec.model, workspace, download=False)
    except ProblemError:
        return
    require_exportable(spec, source)


def admit(spec: ExportSpec, admission: Admission) -> list[ExportSpec]:
    if spec.quant and spec.format != "gguf":
        raise error("invalid_option.quant", format=spec.format)
    spec = spec.changed(model=checked_model(spec.model, admission.workspace), data=checked_data(spec.data))
    _refuse_impossible(spec, admission.workspace)
    _require_programs(spec)
    if spec.quant == "all":
        return [_with_quant_in_name(spec, quant) for quant in QUANTS]
    if spec.format == "gguf":
        return [spec.changed(quant=spec.quant or DEFAULT_QUANT)]
    return [spec]


def _with_quant_in_name(spec: ExportSpec, quant: str) -> ExportSpec:
    """Validates the spec again, since the longer name may be too long."""
    return parse(ExportSpec, spec.model_dump() | {"quant": quant, "name": f"{spec.name}-{quant}"})


def _require_programs(spec: ExportSpec) -> None:
    if spec.format == "gguf":
        programs.require("llama-server")
        if spec.quant != "f16":
            programs.require("llama-quantize")
        if spec.quant == SMALLEST:
            programs.require("llama-imatrix")
    elif spec.format == "onnx":
        programs.require_module("onnxscript")
        programs.require_module("onnxruntime")
    else:
        programs.require("llmcompressor")
        programs.require_module("compressed_tensors")
