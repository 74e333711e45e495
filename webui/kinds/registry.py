"""The list of the kinds of job. A new kind is a folder with a `kind.py`, and one line here."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from webui.core.spec import JobSpec
from webui.core.workspace import after_move, read_json, write_text
from webui.kinds.kind import Kind

SPEC_FILE = "spec.json"
_FOLDERS = (
    "train",
    "generate",
    "merge",
    "export",
    "deploy",
    "verify",
    "evaluate",
    "predict",
    "update",
    "publish",
    "chat",
    "gateway",
    "api",
)


def _load_kinds() -> dict[str, Kind[Any]]:
    kinds = {}
    for folder in _FOLDERS:
        kind = pkgutil.resolve_name(f"webui.kinds.{folder}.kind:KIND")
        kinds[kind.name] = replace(kind, folder=Path(__file__).with_name(folder))
    return kinds


KINDS = _load_kinds()


def spec_from_data(data: Mapping[str, Any]) -> JobSpec:
    """Returns the spec that was stored as this data, as in a job's folder or in a problem's `action`."""
    return KINDS[data["kind"]].spec.model_validate(data)


def write_spec(folder: Path, spec: JobSpec) -> None:
    write_text(folder / SPEC_FILE, spec.model_dump_json(indent=2))


def read_spec(job_folder: Path) -> JobSpec:
    spec = spec_from_data(read_json(job_folder / SPEC_FILE))
    workspace = job_folder.parents[1]
    for holds in ("path", "source", "model"):
        spec = spec.with_texts_changed(holds, lambda text: after_move(text, workspace))
    return spec
