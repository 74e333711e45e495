"""Start an export in its own runtime, compare it with the reference, and measure its size and speed."""

import time

from webui.core.events import Run
from webui.core.problems import ProblemError, problem, warning
from webui.core.verdicts import Report
from webui.core.workspace import Workspace, read_json
from webui.export.config import COMPRESSED_FORMATS, ExportSpec
from webui.export.result import ExportResult
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of
from webui.serve.client import Client
from webui.serve.registry import default_engine, installed_gpu_engine
from webui.system import programs
from webui.system.devices import held_cards
from webui.verify.artefact import checked_engine, keep_verdict, launch_for_check
from webui.verify.checks import USUAL, check_foreign
from webui.verify.reference import Reference, read_reference
from webui.verify.result import Outcome

_TIMED_TOKENS = 64
_FORBIDDING_BIAS = -100  # the logit bias that keeps a token from being chosen
# What to change in an export whose quantization lost the tuning.
_NEXT_FINER = {
    "smallest": {"quant": "q8_0"},
    "q4_k_m": {"quant": "q8_0"},
    "q8_0": {"quant": "f16"},
    "int4": {"format": "fp8"},
}


def check_export(spec: ExportSpec, source: Source, run: Run) -> None:
    """Reports the verdict and the figures, and notes them on the export's card."""
    launch = launch_for_check(source)
    gpu_engine = installed_gpu_engine()
    if spec.format in COMPRESSED_FORMATS and held_cards() and gpu_engine:  # what these formats are made for
        launch.engine = gpu_engine.name
    run.events.result(ExportResult(engine=launch.engine))

    speed = None
    with checked_engine(launch, run) as (engine, report):
        if engine and report.checks["smoke"].status != "fail":
            speed = _tokens_per_second(engine.client, source)
    if source.gguf and report.verdict != "fail":
        check_in_ollama(source, report, run)
    if report.cause and report.cause.key == "tuning_changed.quantised":
        report.cause = report.cause.with_action(_finer_export(spec, run.workspace))

    size = sum(file.stat().st_size for file in source.folder.iterdir())
    figures = {"bytes": size, "tokens_per_second": speed}
    run.events.metrics(figures)
    run.events.report(report)
    keep_verdict(source, run, report)
    findings = {"figures": figures | {"tuning_kept": report.relevant_kept}}
    read_card(source.folder).model_copy(update=findings).save(source.folder)


def _tokens_per_second(client: Client, source: Source) -> float:
    """Times one reply. Its stop tokens are forbidden, so that it runs to its full length."""
    stop_ids = read_json(source.generation_config)["eos_token_id"]
    logit_bias = {str(stop_id): _FORBIDDING_BIAS for stop_id in stop_ids}
    messages = [{"role": "user", "content": "Count from one."}]
    began = time.monotonic()
    completion = client.complete(messages=messages, max_tokens=_TIMED_TOKENS, temperature=0, logit_bias=logit_bias)
    return completion["usage"]["completion_tokens"] / (time.monotonic() - began)


def _finer_export(spec: ExportSpec, workspace: Workspace) -> ExportSpec | None:
    changes = _NEXT_FINER.get(spec.quant or spec.format)
    if changes is None:
        return None
    return spec.changed(**changes, name=workspace.free_name(spec.name))


def check_in_ollama(source: Source, report: Report, run: Run) -> None:
    """Checks a GGUF export again in Ollama, and adds any failure there to the report from llama.cpp."""
    from webui.export.gguf_format.ollama import private_ollama  # only this format needs the gguf library

    if programs.find("ollama") is None:
        run.events.problem(warning("not_checked.ollama"))
        return
    reference = _without_tools(read_reference(source.folder, run.workspace))
    reference = reference and reference.for_bare_client(system_of(source))
    ollama_report = Report(precision=report.precision, rounded_away=report.rounded_away)
    run.events.phase("ollama")
    try:
        with private_ollama(source.folder, run.folder) as client:
            # An old Ollama may be unable to load the model, which is no fault of the export.
            client.complete(messages=[{"role": "user", "content": "Hi"}], max_tokens=1)
            check_foreign(client, reference, ollama_report, run.events, USUAL)
    except ProblemError as failure:
        run.events.problem(warning("not_checked.ollama_failed", cause=failure.problem))
        return

    ollama_report.checks["files"] = report.checks["files"]  # they are the same files
    outcomes = {default_engine(source).title: Outcome.of(report), "Ollama": Outcome.of(ollama_report)}
    run.events.result(ExportResult(also_checked=outcomes))
    _add_failures(report, ollama_report)


def _without_tools(reference: Reference | None) -> Reference | None:
    """Drops the probes that use tools, since a Modelfile's template holds plain conversations only."""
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
