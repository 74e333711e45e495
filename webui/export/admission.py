"""Which exports can't work, told from a model's config before anything is downloaded, merged or converted."""

from webui import programs
from webui.models.folder import odd_layers
from webui.models.locate import Source, find_settings
from webui.models.precision import quantisation
from webui.models.sizes import sizes_of
from webui.problems import ProblemError, error
from webui.specs import ExportSpec
from webui.workspace import Workspace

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


def refuse_impossible(spec: ExportSpec, workspace: Workspace) -> None:
    """Without the network. A model that is not here yet is judged by its job, before its weights are downloaded."""
    try:
        source = find_settings(spec.model, workspace, download=False)
    except ProblemError:
        return
    require_exportable(spec, source)
