"""Hold a GGUF export to its reference in Ollama, as its Modelfile sets that up."""

from webui.core.events import Run
from webui.core.problems import ProblemError, problem, warning
from webui.core.verdicts import Check, Report
from webui.export.gguf_format.ollama import private_ollama
from webui.export.result import ExportResult
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of
from webui.serve.client import Client
from webui.serve.registry import default_engine
from webui.system import programs
from webui.verify.checks import USUAL, check_foreign
from webui.verify.reference import Reference, read_reference
from webui.verify.result import Outcome
from webui.verify.trials.real_requests import trials_from_data


def check_in_ollama(source: Source, report: Report, run: Run) -> None:
    """Checks a GGUF export again in Ollama, and adds any failure there to the report from llama.cpp."""
    if programs.find("ollama") is None:
        run.events.problem(warning("not_checked.ollama"))
        return
    reference = read_reference(source.folder, run.workspace)
    reference = reference and reference.for_bare_client(system_of(source))
    comparable = _without_tools(reference)
    if reference and not comparable:
        run.events.problem(warning("not_checked.ollama_tools"))
    ollama_report = Report(precision=report.precision, rounded_away=report.rounded_away)
    run.events.phase("ollama")
    try:
        with private_ollama(source.folder, run.folder) as client:
            # An old Ollama may be unable to load the model, which is no fault of the export.
            client.complete(messages=[{"role": "user", "content": "Hi"}], max_tokens=1)
            check_foreign(client, comparable, ollama_report, run.events, USUAL)
            if reference:
                _try_parsing(client, reference, ollama_report, run)
    except ProblemError as failure:
        run.events.problem(warning("not_checked.ollama_failed", cause=failure.problem))
        return

    ollama_report.checks["files"] = report.checks["files"]  # they are the same files
    outcomes = {default_engine(source).title: Outcome.of(report), "Ollama": Outcome.of(ollama_report)}
    run.events.result(ExportResult(also_checked=outcomes))
    _add_failures(report, ollama_report)


def _try_parsing(client: Client, reference: Reference, ollama_report: Report, run: Run) -> None:
    """Asks for the tool calls and the reasoning that the model was taught. Either can be lost in Ollama alone."""
    for name, trial in trials_from_data(client, None, reference).items():
        try:
            found = trial()
        except ProblemError as failure:  # as for tools that the Modelfile's template has no place for
            found = failure.problem
        ollama_report.requests[name] = Check.of(found)
        if ollama_report.requests[name].status == "skipped" and found:
            run.events.problem(found)
        elif found:
            ollama_report.note("smoke", warning("api_error.ollama", cause=found))
            run.events.problem(warning("api_error.ollama", cause=found))


def _without_tools(reference: Reference | None) -> Reference | None:
    """Drops the probes that use tools, since Ollama writes those out in another order."""
    if reference is None:
        return None
    plain_probes = [probe for probe in reference.probes if not probe.tools]
    if not plain_probes:
        return None
    return reference.model_copy(update={"probes": plain_probes})


def _add_failures(report: Report, ollama_report: Report) -> None:
    for name, check in ollama_report.checks.items():
        if check.status == "fail":
            report.note(name, check.problem)
    if ollama_report.verdict == "fail":
        prompt_differs = ollama_report.checks["prompt"].status == "fail"
        key = "prompt_mismatch.ollama" if prompt_differs else "tuning_changed.ollama"
        report.cause = problem(key, cause=ollama_report.problems[0])
