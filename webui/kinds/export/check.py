"""Start an export in its own runtime, compare it with the reference, and measure its size and speed."""

import time

from webui.core.events import Run
from webui.core.workspace import Workspace, read_json
from webui.export.config import ExportSpec
from webui.export.format import formats
from webui.export.result import ExportResult
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.serve.client import Client
from webui.serve.registry import installed_gpu_engine
from webui.system.devices import held_cards
from webui.verify.artefact import checked_engine, keep_verdict, launch_for_check

_TIMED_TOKENS = 64
_FORBIDDING_BIAS = -100  # the logit bias that keeps a token from being chosen


def check_export(spec: ExportSpec, source: Source, run: Run) -> None:
    """Reports the verdict and the figures, and notes them on the export's card."""
    format_ = formats()[spec.format]
    launch = launch_for_check(source)
    gpu_engine = installed_gpu_engine()
    if format_.is_for_gpu_engine and held_cards() and gpu_engine:
        launch.engine = gpu_engine.name
    run.events.result(ExportResult(engine=launch.engine))

    speed = None
    with checked_engine(launch, run) as (engine, report):
        if engine and report.checks["smoke"].status != "fail":
            speed = _tokens_per_second(engine.client, source)
    if report.verdict != "fail":
        format_.check_further(source, report, run)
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
    changes = formats()[spec.format].finer(spec.quant)
    if changes is None:
        return None
    return spec.changed(**changes, name=workspace.free_name(spec.name))
