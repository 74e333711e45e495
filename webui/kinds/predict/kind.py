"""The job that runs a model over a table, as the queue sees it."""

import os
from pathlib import Path

from webui.admission.need import Need
from webui.admission.subject import checked_subject, subject_need, subject_of
from webui.core.fields import is_url
from webui.core.i18n import terminal_words
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data.formats.writing import WRITERS
from webui.data.sources.opening import with_absolute_paths
from webui.data.task_columns import first_rows
from webui.evaluation.predicting import Calibrator
from webui.kinds.kind import Admission, Kind
from webui.kinds.predict.result import PredictResult
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.train.recipe import read_as_in_training

_FORMAT_OF_INPUT = {".xlsx": "xlsx", ".xls": "xlsx", ".json": "jsonl", ".jsonl": "jsonl", ".parquet": "parquet"}


def _admit(spec: PredictSpec, admission: Admission) -> list[PredictSpec]:
    workspace = admission.workspace
    if is_url(spec.model.strip()):
        raise error("invalid_option.predict_url")
    model = checked_subject(spec.model, workspace)
    data = with_absolute_paths(spec.reading())["data"]
    spec = _with_output(spec.changed(model=model, data=data, language=spec.language or terminal_words().language))

    folder = subject_of(model, workspace).folder
    reading, _ = read_as_in_training(spec.reading(), folder, workspace)
    if not (account := first_rows(reading)).left_out:
        account.require_usable(skip_bad_rows=True)
    if spec.target_accuracy:
        Calibrator(folder, workspace).require_enough(spec.target_accuracy)
    return [spec]


def _with_output(spec: PredictSpec) -> PredictSpec:
    if spec.output is None:
        return spec.changed(format=spec.format or _FORMAT_OF_INPUT.get(Path(spec.data).suffix.lower(), "csv"))
    output = Path(spec.output).expanduser().absolute()
    named_format = output.suffix.lower().removeprefix(".")
    if named_format not in WRITERS or spec.format not in (None, named_format):
        raise error(
            "invalid_option.table_format", file=output.name, formats=[spec.format] if spec.format else [*WRITERS]
        )
    if os.path.lexists(output):
        raise error("name_taken.output", path=output)
    if not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise error("invalid_option.output_folder", folder=output.parent)
    if output.resolve().is_relative_to(Path(spec.data).resolve()):  # the next run would read it as a part of the data
        raise error("invalid_option.output_inside", folder=spec.data)
    return spec.changed(output=str(output), format=named_format)


def _need(spec: PredictSpec, workspace: Workspace) -> Need | None:
    return subject_need(spec, [spec.model], workspace)


KIND = Kind(
    spec=PredictSpec, worker="webui.kinds.predict.worker:predict_table", result=PredictResult, admit=_admit, need=_need
)
