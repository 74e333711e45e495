"""A job's options from a file: a YAML file of Tuneproof's or of another tool's, or a job's own `spec.json`."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from webui.core.fields import flag
from webui.core.problems import Problem, error, warning
from webui.core.workspace import read_json
from webui.data import dataset
from webui.data.options import DataOptions
from webui.data.sources.opening import mixed_in
from webui.kinds.registry import SPEC_FILE
from webui.training.foreign_config import ForeignConfig, translate

_YAML_NULLS = ("null", "~")
_MAX_BYTES = 2**20


class TrainingConfig(NamedTuple):
    values: dict[str, Any]
    account: Problem | None = None  # of what was taken from another tool's file, and what was not


def read_config(path: Path) -> dict[str, Any]:
    if path.name == SPEC_FILE and path.is_file():  # a job's own, in which a text is never anything else
        return read_json(path)
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise error("invalid_option.config", path=path, cause=f"> {_MAX_BYTES // 2**20} MB")
        # As text, like flags: YAML would turn a system prompt of "no", or a name of 007, into something else.
        values = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError, RecursionError) as cause:
        one_line = " ".join(str(cause).split())
        raise error("invalid_option.config", path=path, cause=one_line) from cause
    if not isinstance(values, dict):
        raise error("invalid_option.config", path=path, cause="name: value")
    return {key.replace("-", "_"): None if value in _YAML_NULLS else value for key, value in values.items()}


def read_training_config(path: Path, takes_data: bool = True, may_read_data: bool = True) -> TrainingConfig:
    """Without `takes_data`, another tool's datasets are left out. A limit on their rows needs them to be read."""
    values = read_config(path)
    config = translate(values)
    if config is None:
        return TrainingConfig(values)
    if config.sources and takes_data:
        _take_sources(config, config.take("max_samples", str.isdecimal) if may_read_data else None)
    taken = [
        f"{flag(name)} {' '.join(value) if isinstance(value, list) else value}"
        for name, value in config.options.items()
    ]
    left = ", ".join(config.unread) or "–"
    return TrainingConfig(
        config.options, warning("foreign_config.any", tool=config.tool, taken=" ".join(taken), left=left)
    )


def _take_sources(config: ForeignConfig, most_rows: str | None) -> None:
    """A count of rows would repeat a smaller source, so only a larger one gets it."""

    def limited(source: str) -> str:
        if most_rows is None:
            return source
        rows = dataset.stream(mixed_in(DataOptions(data=source), source), [])
        return f"{source}#{most_rows}" if any(islice(rows, int(most_rows), None)) else source

    first, *others = map(limited, config.sources)
    main = mixed_in(DataOptions(data=first), first)
    sources = {"data": main.data, "data_part": main.data_part, "data_rows": main.data_rows, "mix": others}
    config.options |= {name: value for name, value in sources.items() if value}
