"""Start an artefact in a fresh process and hold it to its reference: the last phase of every job, and a job itself."""

import contextlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from webui.children import child
from webui.crashes import explain
from webui.events import Run
from webui.models.folder import read_card
from webui.models.locate import Source, find
from webui.problems import ProblemError, error
from webui.serve.client import Client
from webui.serve.engine import Engine, start_engine
from webui.specs import VerifySpec
from webui.verdicts import Check, Report
from webui.verify.checks import check_server
from webui.verify.diagnose import diagnose
from webui.verify.files import check_files
from webui.verify.reference import Reference, read_reference

# These say that the artefact is at fault. Any other failure to start, such as a lack of memory, fails the job.
_FAULTS = {"missing_file", "damaged_file", "weights_mismatch", "adapter_mismatch", "config_mismatch"}
_FAULTS |= {"tokenizer_mismatch", "never_stops"}


def reference_for(source: Source, run: Run) -> Reference | None:
    """The one that travels with the artefact. An adapter without one gets one from disk; its folder is left alone."""
    if (reference := read_reference(source.folder)) or source.adapter is None:
        return reference
    run.events.phase("recording")
    with child("webui.verify.record", source.model_dump_json()) as recorder:
        if recorder.process.wait():
            raise recorder.failure()
        return read_reference(recorder.folder)


@contextmanager
def checked_engine(
    source: Source, run: Run, name: str, reference: Reference | None = None
) -> Iterator[tuple[Engine | None, Report]]:
    """The engine (None if the artefact is too broken to start) and its report."""
    report, engine = Report(), None
    with ExitStack() as stack:
        try:
            reference = reference or reference_for(source, run)
            check_files(source, reference)
            run.events.phase("reloading")
            engine = stack.enter_context(start_engine(source, name))
        except ProblemError as failure:
            if failure.problem.code not in _FAULTS:
                raise
            report.checks["files"] = Check.of(explain(failure))
        else:
            report.checks["files"] = Check(status="pass")
            check_server(engine.client, reference, report, run.events, engine.client.describe())
            engine.client.describe()  # an engine that was killed meanwhile is no verdict on the artefact
        with contextlib.suppress(ProblemError):  # files too damaged to diagnose have been reported already
            diagnose(report, source, reference, run.workspace)
        yield engine, report


def keep_verdict(source: Source, run: Run, report: Report) -> None:
    """Note it on the model's card, for the lists. Folders outside the workspace are never written to."""
    if source.folder.parent == run.workspace.models:
        read_card(source.folder).model_copy(update={"verdict": report.verdict}).save(source.folder)


def check_folder(source: Source, run: Run, reference: Reference | None = None, own_terms: bool = True) -> None:
    """`own_terms` is false where the user asks about another adapter or base, which is no verdict on the folder."""
    with checked_engine(source, run, "candidate", reference) as (_, report):
        run.events.report(report)
    if own_terms:
        keep_verdict(source, run, report)


def verify(spec: VerifySpec, run: Run) -> None:
    def locate(model: str) -> Source:
        run.events.phase("fetching")
        return find(model, run.workspace, spec.base, trust_remote_code=spec.trust_remote_code)

    reference = reference_for(locate(spec.adapter), run) if spec.adapter else None
    if spec.is_url:
        _check_url(spec, run, reference)
    else:
        source = locate(spec.target)
        run.events.set(output=str(source.folder))
        check_folder(source, run, reference, own_terms=not (spec.adapter or spec.base))


def _check_url(spec: VerifySpec, run: Run, reference: Reference | None) -> None:
    """Another server can be asked to chat, but not to score: the report says which checks could not run."""
    report = Report()
    with Client(url=spec.target, model=spec.served_name) as client:
        try:
            client.model = client.model or next(iter(client.models()), None)
            if client.model is None:
                raise error("api_error.no_models", url=spec.target)
        except ProblemError as failure:
            report.checks["smoke"] = Check.of(failure.problem)
        else:
            check_server(client, reference, report, run.events, None)
        run.events.set(model=client.model)
    run.events.report(report)
