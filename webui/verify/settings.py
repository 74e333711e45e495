"""Compare a model's settings with those that it was trained with. Some matter only in prompts longer than any probe."""

import math
from collections.abc import Iterator
from typing import Any

from webui.core.problems import Problem, error, problem, warning
from webui.core.workspace import read_json
from webui.models.folder import CONFIG
from webui.models.locate import Source
from webui.verify.reference import Reference

# Keys that a merge or a newer transformers may change without changing what the model computes.
_HARMLESS_KEYS = {
    "dtype",
    "torch_dtype",
    "transformers_version",
    "use_cache",
    "vocab_size",
    "tie_word_embeddings",
    "_name_or_path",
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
    "rope_scaling",
}
# These change what it computes, whichever program wrote the file.
_COMPUTING_KEYS = {"rope_theta", "rope_type", "factor", "rms_norm_eps", "hidden_act", "num_hidden_layers"}
_GGUF_DEFAULT_ROPE_BASE = 10_000.0
_GGUF_ROPE_TYPES = ("default", "linear", "yarn")  # it holds the others as tensors
_CONFIG_KEYS_IN_GGUF = {"attention.layer_norm_rms_epsilon": "rms_norm_eps", "embedding_length": "hidden_size"}


def changed_setting(source: Source, reference: Reference) -> Problem | None:
    """Returns a difference that could explain why the model answers differently."""
    for name, wanted, got in _differences(source, reference):
        return problem("config_mismatch.value", name=name, wanted=wanted, got=got)
    return None


def changed_computation(source: Source, reference: Reference) -> Problem | None:
    """Returns a warning for a difference that matters, even if the probes don't show it."""
    for name, wanted, got in _differences(source, reference):
        if name in _COMPUTING_KEYS:
            return warning("config_mismatch.differs", name=name, wanted=wanted, got=got)
    return None


def _differences(source: Source, reference: Reference) -> Iterator[tuple[str, Any, Any]]:
    current = _plain_settings(read_json(source.weights / CONFIG))
    for key, trained_value in _plain_settings(reference.config).items():
        # transformers no longer writes some old keys, so a key's absence proves nothing. The rope base's does.
        is_comparable = key not in _HARMLESS_KEYS and (key in current or key == "rope_theta")
        if is_comparable and current.get(key) != trained_value:
            yield key, trained_value, current.get(key, "-")


def _plain_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the config's scalar values, wherever this version of transformers nests them."""
    flat = config | (config.get("text_config") or {})
    rope = flat.get("rope_parameters") or flat.get("rope_scaling") or {}
    rope = rope.get("full_attention", rope)
    flat |= rope | {"rope_type": rope.get("rope_type") or rope.get("type") or "default"}
    return {key: value for key, value in flat.items() if not isinstance(value, dict | list)}


def check_gguf_settings(file: str, settings: dict[str, Any], reference: Reference) -> None:
    """Raises for a setting that a converter lost or changed. Coarse weights would hide it from the other checks."""
    trained_bases = _rope_bases(reference.config)
    rope_base = settings.get("rope.freq_base", _GGUF_DEFAULT_ROPE_BASE)
    if trained_bases and not math.isclose(max(trained_bases), rope_base, rel_tol=1e-6):
        raise error("config_mismatch.gguf_rope", file=file, got=rope_base, wanted=max(trained_bases))

    trained = _plain_settings(reference.config)

    def mismatch(name: str, got: Any) -> Exception:
        return error("config_mismatch.gguf_value", file=file, name=name, got=got, wanted=trained[name])

    for key, name in _CONFIG_KEYS_IN_GGUF.items():
        if key in settings and trained.get(name) and not math.isclose(settings[key], trained[name], rel_tol=1e-6):
            raise mismatch(name, f"{settings[key]:g}")
    layers = settings.get("block_count", math.inf)  # some converters add layers that predict further tokens
    if layers < trained.get("num_hidden_layers", 0):
        raise mismatch("num_hidden_layers", layers)
    scaling = settings.get("rope.scaling.type", "none")
    is_scaled = scaling != "none" and settings.get("rope.scaling.factor", 1) != 1
    was_scaled = trained["rope_type"] != "default" and trained.get("factor", 1) != 1
    if trained["rope_type"] in _GGUF_ROPE_TYPES and is_scaled != was_scaled:
        raise mismatch("rope_type", scaling)


def _rope_bases(config: dict[str, Any]) -> set[float]:
    """Returns every rope base of the text model, wherever this version of transformers nests them."""
    config = config.get("text_config") or config
    bases = set()
    if config.get("rope_theta"):
        bases.add(config["rope_theta"])
    for value in config.values():
        if isinstance(value, dict):
            bases |= _rope_bases(value)
    return bases
