"""Start an artefact in a fresh process and hold it to its reference. Every job that makes or serves one does."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict

from webui.core.events import Run
from webui.core.log import log
from webui.core.problems import ProblemError, problem, warning
from webui.core.verdicts import Check, Report
from webui.data.conversation import Conversation
from webui.models.folder import REFERENCE, read_card
from webui.models.locate import Source
from webui.models.provenance.lineage import base_on_disk, merged_adapter, text_rows
from webui.models.provenance.origins import model_identity
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine, engines
from webui.serve.running import RunningEngine, start_engine
from webui.system.children import child
from webui.system.crashes import explain
from webui.verify.checks import USUAL, Scope, check_engine, compare_probes
from webui.verify.diagnose import diagnose, shown_kept
from webui.verify.files import check_files
from webui.verify.measure import measure
from webui.verify.reference import Reference, parse_reference, read_reference
from webui.verify.result import CheckedResult, Outcome
from webui.verify.weights.compared import Compared

# These say that the artefact is at fault. Any other failure to start, such as a lack of memory, fails the job.
_ARTEFACT_FAULTS = {
    "missing_file",
    "damaged_file",
    "weights_mismatch",
    "adapter_mismatch",
    "config_mismatch",
    "tokenizer_mismatch",
    "never_stops",
    "prompt_mismatch",
}
_SAMPLED_ROWS = 400  # about so many go to the process that records a reference
_WORST_FIRST = ("fail", "warn", "pass")


def reference_for(
    source: Source, run: Run, data: str | None = None, rows: Sequence[Conversation] = ()
) -> Reference | None:
    """Returns the artefact's reference.

    For an adapter that has none, one is recorded in a child process. The adapter's folder is left alone.
    """
    reference = read_reference(source.gguf or source.folder, run.workspace)
    if reference or source.adapter is None:
        return reference
    run.events.phase("recording")
    rows = rows or text_rows(source.folder, run.workspace, data)
    stride = max(1, len(rows) // _SAMPLED_ROWS)
    request = {"source": source.model_dump(mode="json"), "rows": [asdict(row) for row in rows[::stride]]}
    with child("webui.verify.recording.record", json.dumps(request)) as recorder:
        if recorder.process.wait() != 0:
            raise recorder.failure()
        return parse_reference(recorder.folder / REFERENCE)


def made_from(source: Source, run: Run) -> Source | None:
    """Returns the adapter that was merged into a model, on the base that it was trained on, if both are here."""
    card = read_card(source.folder)
    folder = merged_adapter(source.folder, run.workspace)
    if folder is None:
        return None
    adapter_card = read_card(folder)
    weights = base_on_disk(folder if adapter_card.base else source.folder, run.workspace)
    base = adapter_card.base or card.base
    if weights is None or base is None:
        return None
    return Source(base=base, weights=weights, adapter=folder, quantize=adapter_card.quantize)


def launch_for_check(source: Source) -> Launch:
    """Returns a launch of this model by itself, on its default engine."""
    return Launch(source=source, name="candidate", engine=default_engine(source).name)


def is_on_default_engine(launch: Launch) -> bool:
    """Returns whether a failure is the model's. What another engine makes of a model may be that engine's fault."""
    return launch.engine == default_engine(launch.source).name


@contextmanager
def checked_engine(
    launch: Launch, run: Run, reference: Reference | None = None, adapter: Source | None = None, scope: Scope = USUAL
) -> Iterator[tuple[RunningEngine | None, Report]]:
    """Yields the running engine and the report on its main model. The engine is None if the artefact can't start.

    `adapter` is what a merged model should have been made from. By default it is the one on the model's card.
    """
    source = launch.source
    is_safetensors = source.format == "safetensors"
    report = Report()
    is_held_to_itself = reference is None and adapter is None
    if is_held_to_itself and source.folder.parent == run.workspace.models:
        report.identity = model_identity(source.folder, run.workspace)
    engine = None
    with ExitStack() as stack:
        try:
            card = read_card(source.folder)
            report.precision = "4-bit" if card.other_weights else card.rounded_to
            report.rounded_away = card.rounded_away if is_held_to_itself else 0
            if source.adapter:
                adapter = None  # nothing was merged
            elif adapter is None:
                adapter = made_from(source, run)
            reference = reference or reference_for(source, run)
            report.note("files", check_files(source, reference))
            if adapter and source.format != "onnx" and not adapter.is_quantized:
                _compare_tensors_once(source, adapter, report, run, scope)
            engine = stack.enter_context(_started(launch, run))
        except ProblemError as failure:
            if failure.problem.code not in _ARTEFACT_FAULTS:
                raise
            report.checks["files"] = Check.of(explain(failure))
        else:
            check_engine(engine.client, reference, report, run.events, scope)
            if card.other_weights and report.drift is not None:
                cost = warning("tuning_lost.other_weights", kept=shown_kept(report), drift=report.drift)
                report.note("drift", cost)
            engine.client.describe()  # raises if the engine was killed meanwhile, which is no verdict on the artefact
        with suppress(ProblemError):  # files too damaged to diagnose have been reported already
            diagnose(report, source, reference, adapter if is_safetensors else None, run.workspace)
        _blame_engine(launch, source, report)
        yield engine, report


def _compare_tensors_once(source: Source, adapter: Source, report: Report, run: Run, scope: Scope) -> None:
    """A server that is started on files that were compared before relies on that, unless it is to be thorough."""
    compared = Compared(source, adapter, run.workspace)
    if scope.as_server and not scope.thorough and compared.recall(report):
        log("compared_before")
        return
    _compare_tensors(source, adapter, report, run)
    if report.checks["files"].status == "pass":
        compared.keep(report)


def _compare_tensors(source: Source, adapter: Source, report: Report, run: Run) -> None:
    from webui.verify.weights.projection import project  # only now is torch worth its import
    from webui.verify.weights.tensors import compare

    run.events.phase("comparing")
    if not source.gguf and (comparison := compare(source, adapter)):
        report.tensors = comparison.tensors
        report.precision = comparison.precision
        report.note("files", comparison.problem)
        report.rounded_away = comparison.rounded_away if report.verdict != "fail" else 0
    elif (projection := project(source, adapter)) and projection.is_telling:
        report.tensors = projection.tensors
        report.update_scale = projection.scale
        report.note("files", projection.problem)
        report.rounded_away = max(0, 1 - projection.scale) if report.verdict != "fail" else 0


def _started(launch: Launch, run: Run) -> AbstractContextManager[RunningEngine]:
    run.events.phase("reloading")
    command = engines()[launch.engine].command(launch)
    if command:
        run.events.result(CheckedResult(command=shlex.join(command)))
    return start_engine(launch, command)


def _blame_engine(launch: Launch, source: Source, report: Report) -> None:
    """Names the engine as the cause where an adapter answers like its base: a server can list one and not apply it."""
    if is_on_default_engine(launch) or not source.adapter:
        return
    if report.cause and report.cause.key == "tuning_lost.like_base":
        report.cause = problem("tuning_lost.not_applied", adapter=source.adapter.name, kept=report.cause.params["kept"])


def check_adapters(launch: Launch, engine: RunningEngine, main: Report, run: Run, scope: Scope) -> Report:
    """Holds each of the launch's other adapters to its own reference. Returns the worst report, `main` included."""
    reports = {launch.name: main}
    for name, source in launch.adapters.items():
        reference = reference_for(source, run)
        report = Report()
        try:
            report.note("files", check_files(source, reference))
        except ProblemError as failure:
            report.note("files", failure.problem)
        with Client(socket=engine.socket, model=name) as client:
            check_engine(client, reference, report, run.events, scope)
        diagnose(report, source, reference, None, run.workspace)
        _blame_engine(launch, source, report)
        reports[name] = report
    outcomes = {name: Outcome.of(report) for name, report in reports.items()}
    run.events.result(CheckedResult(also_checked=outcomes))
    return min(reports.values(), key=lambda report: _WORST_FIRST.index(report.verdict))


def keep_verdict(source: Source, run: Run, report: Report) -> None:
    """Notes the verdict on the model's card, for the lists. Folders outside the workspace are never written to."""
    if source.folder.parent == run.workspace.models:
        findings = {"verdict": report.verdict, "checked": report.identity, "rounded_away": report.rounded_away}
        read_card(source.folder).model_copy(update=findings).save(source.folder)


def check_folder(
    source: Source, run: Run, parts: Sequence[Source] = (), scope: Scope = USUAL
) -> dict[str, float | None]:
    """Reports the verdict, and notes it on the model's card.

    `parts` are the adapters that were combined in the model. Returns the tuning kept of each, which is no verdict.
    """
    references = {part.folder.name: reference_for(part, run) for part in parts}
    survived = {}
    with checked_engine(launch_for_check(source), run, scope=scope) as (engine, report):
        if engine and report.drift is not None:
            for name, reference in references.items():
                if reference:
                    survived[name] = measure(compare_probes(engine.client, reference)).kept
        run.events.report(report)
    keep_verdict(source, run, report)
    return survived
