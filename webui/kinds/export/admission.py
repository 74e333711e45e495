"""Refuse an export that can't work, from the model's config, before anything is downloaded, merged or converted."""

from webui.core.problems import ProblemError, error, parse
from webui.core.workspace import Workspace
from webui.kinds.export.spec import ExportSpec
from webui.kinds.inputs import checked_data
from webui.kinds.kind import Admission
from webui.models.folder import odd_layers
from webui.models.locate import Source, find_settings, settled
from webui.models.precision import quantisation
from webui.models.sizes import sizes_of
from webui.system import programs

QUANTS = ("f16", "q8_0", "q4_k_m")  # the finest first: if one fails its check, a coarser one would too
CONVERTER = "convert_hf_to_gguf.py"
# What Tuneproof writes itself, by the language model's `model_type`.
GGUF_TYPES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_5_text", "gemma", "gemma2", "gemma3_text", "gemma4_text")


def require_known_to_gguf_writer(source: Source) -> None:
    sizes = sizes_of(source.weights)
    if sizes.family not in GGUF_TYPES:
        raise error("export_unsupported.family", type=sizes.family, known=[t.removesuffix("_text") for t in GGUF_TYPES])
    if sizes.experts:
        raise error("export_unsupported.gguf_experts", type=sizes.family)


def require_exportable(spec: ExportSpec, source: Source) -> None:
    if source.format != "safetensors" or (quantisation(source.weights) and not source.adapter):
        raise error("missing_file.exported", model=spec.model)
    sizes = sizes_of(source.weights)
    if spec.format == "gguf" and programs.find(CONVERTER) is None:
        require_known_to_gguf_writer(source)
    if spec.format == "onnx" and (others := odd_layers(sizes.config)):
        raise error("export_unsupported.recurrent", type=sizes.family, layer=min(others))
    if spec.format in ("fp8", "int4") and sizes.experts:
        raise error("export_unsupported.experts", type=sizes.family)


def _refuse_impossible(spec: ExportSpec, workspace: Workspace) -> None:
    """Without the network. A model that is not here yet is judged by its job, before its weights are downloaded."""
    try:
        source = find_settings(spec.model, workspace, download=False)
    except ProblemError:
        return
    require_exportable(spec, source)


def admit(spec: ExportSpec, admission: Admission) -> list[ExportSpec]:
    if spec.quant and spec.format != "gguf":
        raise error("invalid_option.quant", format=spec.format)
    spec = spec.changed(model=settled(spec.model, admission.workspace), data=checked_data(spec.data))
    _refuse_impossible(spec, admission.workspace)
    _require_programs(spec)
    if spec.quant == "all":
        return [
            parse(ExportSpec, spec.model_dump() | {"quant": quant, "name": f"{spec.name}-{quant}"}) for quant in QUANTS
        ]
    if spec.format == "gguf":
        return [spec.changed(quant=spec.quant or "q8_0")]
    return [spec]


def _require_programs(spec: ExportSpec) -> None:
    if spec.format == "gguf":
        programs.require("llama-server")
        if spec.quant != "f16":
            programs.require("llama-quantize")
    elif spec.format == "onnx":
        programs.require_module("onnxscript")
        programs.require_module("onnxruntime")
    else:
        programs.require("llmcompressor")
        programs.require_module("compressed_tensors")
