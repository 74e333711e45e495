"""Check that a folder is complete and consistent, from its headers and JSON files alone."""

from pathlib import Path

from webui.core.problems import Problem, error, warning
from webui.core.workspace import read_json
from webui.models.folder import (
    ADAPTER_CONFIG,
    CONFIG,
    PROCESSOR_FILES,
    TEMPLATE,
    code_modules,
    has_processor,
    has_template,
    has_tokenizer,
)
from webui.models.locate import Source
from webui.models.prompting.system_prompt import stored_template, system_in
from webui.models.stored import gguf_file
from webui.models.stored.tensors import ADAPTER_WEIGHTS, INDEX, WEIGHTS, read_header, read_tensors
from webui.verify.reference import Reference, sampling_defaults
from webui.verify.settings import changed_computation, check_gguf_settings


def check_files(source: Source, reference: Reference | None) -> Problem | None:
    """Raises the first fault, or returns a warning. Whether the tensors fit the model shows when it is loaded."""
    if source.gguf:
        _check_gguf(source.gguf, reference)
        return _check_system(source, reference)
    if "model_type" not in read_json(source.weights / CONFIG):
        raise error("config_mismatch.no_type", folder=source.weights)
    _check_weights(source)
    _check_custom_code(source.weights, CONFIG)
    _check_custom_code(source.tokenizer, "tokenizer_config.json")
    if source.adapter:
        read_header(source.adapter / ADAPTER_WEIGHTS)  # raises for a missing or damaged file
    if not has_tokenizer(source.tokenizer):
        raise error("missing_file.model", folder=source.folder, file="tokenizer.json")
    if reference is None:
        return None

    if reference.has_images and not has_processor(source.processor):
        raise error("missing_file.model", folder=source.folder, file=PROCESSOR_FILES[0])
    # Tuneproof's own engine would make up for a lost template with its default. Other engines won't.
    if reference.source == "training" and not has_template(source.tokenizer):
        raise error("missing_file.model", folder=source.folder, file=TEMPLATE)
    sampling = sampling_defaults(source.generation_config)
    if sampling != reference.sampling:
        return warning("config_mismatch.sampling", got=sampling, wanted=reference.sampling)
    return changed_computation(source, reference) or _check_system(source, reference)


def _check_system(source: Source, reference: Reference | None) -> Problem | None:
    if reference and reference.system and system_in(stored_template(source)) != reference.system:
        return warning("prompt_mismatch.system_not_in_files", folder=source.folder)
    return None


def _check_weights(source: Source) -> None:
    """Raises for a leftover file that a loader would prefer, and for a tensor that the index lists in vain."""
    folder = source.weights
    tensors = {} if source.format == "onnx" else read_tensors(folder)
    weight_map = read_json(folder / INDEX).get("weight_map", {})
    if (folder / WEIGHTS).exists() and any(shard != WEIGHTS for shard in weight_map.values()):
        raise error("weights_mismatch.stale", folder=folder, file=WEIGHTS)
    if (folder / ADAPTER_CONFIG).exists():
        raise error("weights_mismatch.stale", folder=folder, file=ADAPTER_CONFIG)
    if absent := sorted(weight_map.keys() - tensors.keys()):
        raise error("weights_mismatch.missing", count=len(absent), example=absent[0], model=source.base)


def _check_custom_code(folder: Path, config_name: str) -> None:
    for module in code_modules(folder / config_name):
        if "--" not in module and not (folder / f"{module}.py").exists():
            raise error("missing_file.model", folder=folder, file=f"{module}.py")


def _check_gguf(file: Path, reference: Reference | None) -> None:
    """Raises for the settings that converters lose."""
    settings = gguf_file.read_settings(file)
    if not settings.get("tokenizer.chat_template"):
        raise error("prompt_mismatch.gguf_template", file=file.name)
    if settings.get("tokenizer.ggml.model") == "gpt2" and settings.get("tokenizer.ggml.pre") in (None, "default"):
        raise error("tokenizer_mismatch.gguf_pre", file=file.name)
    if reference:
        check_gguf_settings(file.name, settings, reference)
