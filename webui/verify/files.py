"""Is a folder complete and consistent? Reads headers and JSON only."""

import math
import re
from pathlib import Path
from typing import Any

from webui.core.problems import Problem, error, warning
from webui.core.workspace import read_json
from webui.models import gguf_file
from webui.models.folder import (
    ADAPTER_CONFIG,
    CONFIG,
    PROCESSOR_FILES,
    TEMPLATE,
    has_processor,
    has_template,
    has_tokenizer,
)
from webui.models.locate import Source
from webui.models.tensors import ADAPTER_WEIGHTS, INDEX, WEIGHTS, read_header, read_tensors
from webui.verify.reference import Reference, sampling_defaults


def _rope_bases(config: dict[str, Any]) -> set[float]:
    """Wherever this version of transformers nests them."""
    config = config.get("text_config") or config
    nested = [each for each in config.values() if isinstance(each, dict)]
    return {*filter(None, [config.get("rope_theta")])}.union(*map(_rope_bases, nested))


def _check_gguf(file: Path, reference: Reference | None) -> Problem | None:
    """What converters lose. Coarse weights would hide a wrong rope base from the other checks."""
    settings = gguf_file.read_settings(file)
    if not settings.get("tokenizer.chat_template"):
        raise error("prompt_mismatch.gguf_template", file=file.name)
    if settings.get("tokenizer.ggml.model") == "gpt2" and settings.get("tokenizer.ggml.pre") in (None, "default"):
        raise error("tokenizer_mismatch.gguf_pre", file=file.name)
    wanted, found = _rope_bases(reference.config) if reference else set(), settings.get("rope.freq_base", 10_000.0)
    if wanted and not math.isclose(max(wanted), found, rel_tol=1e-6):
        raise error("config_mismatch.gguf_rope", file=file.name, got=found, wanted=max(wanted))
    return None


def check_files(source: Source, reference: Reference | None) -> Problem | None:
    """Raises the first fault, or returns a warning. Whether the tensors fit the model shows when it is loaded."""
    folder = source.weights
    if source.gguf:
        return _check_gguf(source.gguf, reference)
    if "model_type" not in read_json(folder / CONFIG):
        raise error("config_mismatch.no_type", folder=folder)
    tensors = {} if source.format == "onnx" else read_tensors(folder)
    listed = read_json(folder / INDEX).get("weight_map", {})
    if (folder / WEIGHTS).exists() and set(listed.values()) - {WEIGHTS}:
        raise error("weights_mismatch.stale", folder=folder, file=WEIGHTS)
    if (folder / ADAPTER_CONFIG).exists():
        raise error("weights_mismatch.stale", folder=folder, file=ADAPTER_CONFIG)
    if absent := sorted(listed.keys() - tensors.keys()):
        raise error("weights_mismatch.missing", count=len(absent), example=absent[0], model=source.base)
    for place, file in ((folder, CONFIG), (source.tokenizer, "tokenizer_config.json")):
        classes = str(read_json(place / file).get("auto_map"))
        for module in re.findall(r"'(\w+)\.\w+'", classes):  # not owner/repo--module.Class, which lives elsewhere
            if not (place / f"{module}.py").exists():
                raise error("missing_file.model", folder=place, file=f"{module}.py")
    if source.adapter:
        read_header(source.adapter / ADAPTER_WEIGHTS)
    if not has_tokenizer(source.tokenizer):
        raise error("missing_file.model", folder=source.folder, file="tokenizer.json")
    if reference and any(each.has_images for each in reference.probes) and not has_processor(source.processor):
        raise error("missing_file.model", folder=source.folder, file=PROCESSOR_FILES[0])
    # Tuneproof's own engine would make up for a lost template with its default. Other engines won't.
    if reference and reference.source == "training" and not has_template(source.tokenizer):
        raise error("missing_file.model", folder=source.folder, file=TEMPLATE)
    if reference and (now := sampling_defaults(source.generation_config)) != reference.sampling:
        return warning("config_mismatch.sampling", got=now, wanted=reference.sampling)
    return None
