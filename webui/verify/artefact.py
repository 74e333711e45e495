"""Start an artefact in a fresh process and hold it to its reference. Every job that makes or serves one does."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from webui.core.events import Run
from webui.core.problems import ProblemError, problem, warning
from webui.core.verdicts import Check, Report
from webui.data.layouts import Conversation
from webui.models.folder import read_card
from webui.models.lineage import is_same_adapter, text_rows
from webui.models.locate import Source, local_folder, on_disk
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines
from webui.serve.running import RunningEngine, start_engine
from webui.system.children import child
from webui.system.crashes import explain
from webui.verify.checks import check_engine, measured
from webui.verify.diagnose import diagnose
from webui.verify.files import check_files
from webui.verify.reference import Reference, read_reference
from webui.verify.result import CheckedResult, Outcome

# These say that the artefact is at fault. Any other failure to start, such as a lack of memory, fails the job.
_FAULTS = {"missing_file", "damaged_file", "weights_mismatch", "adapter_mismatch", "config_mismatch"}
_FAULTS |= {"tokenizer_mismatch", "never_stops", "prompt_mismatch"}


def reference_for(
    source: Source, run: Run, data: str | None = None, rows: Sequence[Conversation] = ()
) -> Reference | None:
    """The one that travels with the artefact. An adapter without one gets one from disk; its folder is left alone."""
    if (reference := read_reference(source.folder)) or source.adapter is None:
        return reference
    run.events.phase("recording")
    rows = rows or text_rows(source.folder, run.workspace, data)
    sample = [asdict(row) for row in rows[:: max(1, len(rows) // 200)]]
    with child(
        "webui.verify.record", json.dumps({"source": source.model_dump(mode="json"), "rows": sample})
    ) as recorder:
        if recorder.process.wait():
            raise recorder.failure()
        return read_reference(recorder.folder)


def made_from(source: Source, run: Run) -> Source | None:
    """The adapter that a merged model's card names, on the base that it was trained on, if both are still here."""
    card = read_card(source.folder)
    folder = local_folder(card.adapter, run.workspace) if card.adapter else None
    if folder is None or not is_same_adapter(folder, card):
        return None
    trained = read_card(folder)
    base, revision = (trained.base, trained.base_revision) if trained.base else (card.base, card.base_revision)
    weights = on_disk(base, run.workspace, revision) if base else None
    return Source(base=base, weights=weights, adapter=folder, quantize=trained.quantize) if base and weights else None


def _compare_tensors(source: Source, adapter: Source, report: Report, run: Run) -> None:
    from webui.verify.tensors import compare  # only now is torch worth its import

    run.events.phase("comparing")
    if found := compare(source, adapter):
        report.tensors, report.precision = found.tensors, found.precision
        report.note("files", found.problem)


def alone(source: Source) -> Launch:
    return Launch(source=source, name="candidate", engine=default_engine(source).name)


def is_on_default_engine(launch: Launch) -> bool:
    """Returns whether a failure is the model's. What another engine makes of a model may be that engine's fault."""
    return launch.engine == default_engine(launch.source).name


@contextmanager
def checked_engine(
    launch: Launch, run: Run, reference: Reference | None = None, adapter: Source | None = None
) -> Iterator[tuple[RunningEngine | None, Report]]:
    """The engine (None if the artefact is too broken to start) and the report on its main model."""
    source, report, engine = launch.source, Report(), None
    with ExitStack() as stack:
        try:
            card = read_card(source.folder)
            report.precision = "4-bit" if card.other_weights else card.rounded_to
            adapter = None if source.adapter else adapter or made_from(source, run)
            reference = reference or reference_for(source, run)
            report.note("files", check_files(source, reference))
            if adapter and source.format == "safetensors" and not adapter.is_quantised:
                _compare_tensors(source, adapter, report, run)
            run.events.phase("reloading")
            command = engines()[launch.engine].command(launch)
            if command:
                run.events.result(CheckedResult(command=shlex.join(command)))
            engine = stack.enter_context(start_engine(launch, command))
        except ProblemError as failure:
            if failure.problem.code not in _FAULTS:
                raise
            report.checks["files"] = Check.of(explain(failure))
        else:
            check_engine(engine.client, reference, report, run.events)
            if card.other_weights and report.drift is not None:
                cost = warning("tuning_lost.other_weights", kept=max(0.0, report.tuning_kept or 0), drift=report.drift)
                report.note("drift", cost)
            engine.client.describe()  # an engine that was killed meanwhile is no verdict on the artefact
        with contextlib.suppress(ProblemError):  # files too damaged to diagnose have been reported already
            diagnose(report, source, reference, adapter if source.format == "safetensors" else None, run.workspace)
        _blame_engine(launch, source, report)
        yield engine, report


def _blame_engine(launch: Launch, source: Source, report: Report) -> None:
    """A server can list an adapter, and answer without it."""
    if (
        not is_on_default_engine(launch)
        and source.adapter
        and report.cause
        and report.cause.key == "tuning_lost.like_base"
    ):
        report.cause = problem("tuning_lost.not_applied", adapter=source.adapter.name, kept=report.cause.params["kept"])


def check_adapters(launch: Launch, engine: RunningEngine, main: Report, run: Run) -> Report:
    """Each of the other adapters is held to its own reference. Returns the worst report."""
    reports = {launch.name: main}
    for name, source in launch.adapters.items():
        reference, reports[name] = reference_for(source, run), (report := Report())
        try:
            report.note("files", check_files(source, reference))
        except ProblemError as failure:
            report.note("files", failure.problem)
        with Client(socket=engine.socket, model=name) as client:
            check_engine(client, reference, report, run.events)
        diagnose(report, source, reference, None, run.workspace)
        _blame_engine(launch, source, report)
    run.events.result(CheckedResult(also_checked={name: Outcome.of(report) for name, report in reports.items()}))
    return min(reports.values(), key=lambda each: ("fail", "warn", "pass").index(each.verdict))


def keep_verdict(source: Source, run: Run, report: Report) -> None:
    """Note it on the model's card, for the lists. Folders outside the workspace are never written to."""
    if source.folder.parent == run.workspace.models:
        read_card(source.folder).model_copy(update={"verdict": report.verdict}).save(source.folder)


def check_folder(source: Source, run: Run, parts: Sequence[Source] = ()) -> dict[str, float | None]:
    """Reports the verdict, and notes it on the model's card.

    `parts` are the adapters that were combined in the model. Returns the tuning kept of each, which is no verdict.
    """
    references = {part.folder.name: reference_for(part, run) for part in parts}
    survived = {}
    with checked_engine(alone(source), run) as (engine, report):
        if engine and report.drift is not None:
            for name, reference in references.items():
                if reference:
                    survived[name] = measured(engine.client, reference).kept
        run.events.report(report)
    keep_verdict(source, run, report)
    return survived
