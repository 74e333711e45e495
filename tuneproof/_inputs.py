"""From what a Python program passes to what a spec takes: paths for rows, and text for paths and jobs."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

from tuneproof._job import Job
from webui.core.fields import Options
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.kinds.predict.result import PredictResult


@runtime_checkable
class DataFrame(Protocol):
    """One of pandas."""

    def to_json(self, *arguments: Any, **options: Any) -> Any: ...

    def iterrows(self) -> Any: ...

    def copy(self) -> Any: ...


FrameT = TypeVar("FrameT", bound=DataFrame)
Model = str | os.PathLike[str] | Job  # a job is waited for, and stands for what it made
Data = Model | Iterable[Mapping[str, Any]] | DataFrame

_TAKE_ROWS = ("path", "source")


def as_spec_values(spec: type[Options], given: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        field = spec.model_fields.get(name)
        takes_rows = field is not None and spec.facts(name).holds in _TAKE_ROWS and _is_text(field.annotation)
        if isinstance(value, list | tuple) and field and field.annotation == list[str]:
            values[name] = [_as_text(item, name, spec.facts(name).holds in _TAKE_ROWS, workspace) for item in value]
        else:
            values[name] = _as_text(value, name, takes_rows, workspace)
    return values


def _is_text(annotation: Any) -> bool:
    return annotation in (str, str | None)


def _as_text(value: Any, option: str, takes_rows: bool, workspace: Workspace) -> Any:
    if isinstance(value, Job):
        return str(value.wait().output or value.model)
    if isinstance(value, os.PathLike):
        return str(Path(value).expanduser().absolute())
    if takes_rows and isinstance(value, Iterable) and not isinstance(value, str):
        return str(_kept_rows(value, option, workspace))
    return value


def _kept_rows(rows: Any, option: str, workspace: Workspace) -> Path:
    """Writes the rows among the workspace's data, where the job can read them after this program has ended."""
    with tempfile.TemporaryDirectory(dir=workspace.datasets, prefix=".writing-") as scratch:
        draft = Path(scratch, f"{option}.jsonl")
        if isinstance(rows, DataFrame):
            rows.to_json(draft, orient="records", lines=True, date_format="iso", double_precision=15)
        else:
            with draft.open("w", encoding="utf-8") as file:
                for number, row in enumerate(rows, 1):
                    file.write(_json_line(row, option, number))
        return workspace.keep_dataset(draft)


def _json_line(row: Any, option: str, number: int) -> str:
    if not isinstance(row, Mapping):
        raise error("invalid_option.python_row", option=option, row=number, cause=type(row).__name__)
    try:
        return json.dumps(dict(row)) + "\n"
    except (TypeError, ValueError) as cause:
        raise error("invalid_option.python_row", option=option, row=number, cause=cause) from None


def with_predictions(frame: FrameT, job: Job) -> FrameT:
    """Returns a copy of the frame with the columns that the job has added. Its own keep their types and its index."""
    added: dict[str, list[Any]] = {name: [] for name in PredictResult.of(job._manager.get(job.id).state).added_columns}
    with Path(str(job.output)).open("rb") as lines:
        for row in map(json.loads, lines):
            for name, values in added.items():
                values.append(row.get(name))
    result = frame.copy()
    for name, values in added.items():
        result[name] = values
    return result
