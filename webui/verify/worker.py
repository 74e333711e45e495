"""Start an artefact in a fresh process and hold it to its reference: the last phase of every job, and a job itself."""

import contextlib
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from webui.children import child
from webui.crashes import explain
from webui.data.layouts import Conversation
from webui.events import Run
from webui.models.folder import read_card
from webui.models.lineage import is_same_adapter, text_rows
from webui.models.locate import Source, fetch, local_folder, on_disk
from webui.problems import ProblemError, problem, warning
from webui.serve.choice import native_engine
from webui.serve.client import Client
from webui.serve.engine import Engine, command, start_engine
from webui.serve.launch import Launch
from webui.specs import VerifySpec
from webui.verdicts import Check, Report
from webui.verify.checks import check_engine, check_foreign, measured
from webui.verify.diagnose import diagnose
from webui.verify.files import check_files
from webui.verify.reference import Reference, read_reference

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
    return Launch(source=source, name="candidate", engine=native_engine(source))


@contextmanager
def checked_engine(
    launch: Launch, run: Run, reference: Reference | None = None, adapter: Source | None = None
) -> Iterator[tuple[Engine | None, Report]]:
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
            if words := command(launch):
                run.events.set(command=shlex.join(words))
            engine = stack.enter_context(start_engine(launch, words))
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
    if launch.engine == "vllm" and source.adapter and report.cause and report.cause.key == "tuning_lost.like_base":
        report.cause = problem("tuning_lost.not_applied", adapter=source.adapter.name, kept=report.cause.params["kept"])


def check_adapters(launch: Launch, engine: Engine, main: Report, run: Run) -> Report:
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
    run.events.set(also_checked={name: each.figures for name, each in reports.items()})
    return min(reports.values(), key=lambda each: ("fail", "warn", "pass").index(each.verdict))


def keep_verdict(source: Source, run: Run, report: Report) -> None:
    """Note it on the model's card, for the lists. Folders outside the workspace are never written to."""
    if source.folder.parent == run.workspace.models:
        read_card(source.folder).model_copy(update={"verdict": report.verdict}).save(source.folder)


def check_folder(source: Source, run: Run, parts: Sequence[Source] = ()) -> None:
    """`parts` are the adapters that were combined in it. How much of each is left is a figure, and no verdict."""
    references = {each.folder.name: reference_for(each, run) for each in parts}
    with checked_engine(alone(source), run) as (engine, report):
        if engine and report.drift is not None and references:
            run.events.set(
                survived={name: measured(engine.client, each).kept for name, each in references.items() if each}
            )
        run.events.report(report)
    keep_verdict(source, run, report)


def verify(spec: VerifySpec, run: Run) -> None:
    def locate(model: str) -> Source:
        return fetch(model, run, spec.trust_remote_code, spec.base)

    adapter = locate(spec.adapter) if spec.adapter else None
    if spec.is_url:
        return _check_url(spec, run, reference_for(adapter, run, spec.data) if adapter else None)
    source = locate(spec.target)
    run.events.set(output=str(source.folder))
    if not (adapter or spec.base or spec.data):
        return check_folder(source, run)
    # A question about another adapter or base is no verdict on the folder, so its card stays as it is.
    reference = reference_for(adapter or source, run, spec.data)
    with checked_engine(alone(source), run, reference, adapter) as (_, report):
        return run.events.report(report)


def _check_url(spec: VerifySpec, run: Run, reference: Reference | None) -> None:
    report = Report()
    with Client(url=spec.target, model=spec.served_name, key=os.environ.get("TUNEPROOF_VERIFY_KEY")) as client:
        try:
            client.with_some_model()
        except ProblemError as failure:
            report.note("smoke", failure.problem)
        else:
            check_foreign(client, reference, report, run.events)
        run.events.set(model=client.model)
    run.events.report(report)
