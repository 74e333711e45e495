"""Export a model, then start the result in its own runtime and hold it to the reference."""

import shutil
import time
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import ProblemError, error, problem, warning
from webui.core.verdicts import Report
from webui.core.workspace import read_json, write_json
from webui.kinds.export.admission import require_exportable
from webui.kinds.export.result import ExportResult
from webui.kinds.export.spec import ExportSpec
from webui.kinds.merge.worker import stand_alone
from webui.models.folder import GENERATION_CONFIG, REFERENCE, read_card
from webui.models.locate import Source, fetch, find, find_settings
from webui.models.tensors import main_dtype, read_tensors
from webui.models.tokenizer import load_format
from webui.serve.client import Client
from webui.serve.registry import default_engine, installed_gpu_engine
from webui.system import programs
from webui.system.devices import held_cards
from webui.verify.artefact import alone, checked_engine
from webui.verify.checks import check_foreign
from webui.verify.reference import read_reference
from webui.verify.result import Outcome

_TIMED_TOKENS = 64
_FINER = {"q4_k_m": {"quant": "q8_0"}, "q8_0": {"quant": "f16"}, "int4": {"format": "fp8"}}


def export(spec: ExportSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    if read_card(output).job != run.job:  # else it was interrupted during its check
        require_exportable(spec, find_settings(spec.model, run.workspace))
        _make(spec, fetch(spec.model, run, spec.trust_remote_code), run)
    run.events.output(output)
    run.events.resolved(spec)
    _check(spec, find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code), run)


def _make(spec: ExportSpec, asked: Source, run: Run) -> None:
    with run.workspace.new_model(spec.name, run.job) as folder:
        # The merged copy, the unquantised file and Ollama's copy are each about as large as the weights.
        needed = sum(each.count for each in read_tensors(asked.weights).values()) * (4 + 4 * bool(asked.adapter))
        if needed > (free := shutil.disk_usage(folder).free):
            raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder.parent)
        source = _write(spec, asked, folder, run)
        # Every runtime must stop where the template ends a turn, whatever the source declared.
        generation = read_json(source.generation_config) | {"eos_token_id": load_format(source).stop_ids}
        write_json(
            folder / GENERATION_CONFIG, {key: each for key, each in generation.items() if not key.startswith("_")}
        )
        for file in (source.folder / REFERENCE, *source.weights.glob("LICENSE*")):
            if file.is_file():
                shutil.copyfile(file, folder / file.name)
        made = {"job": run.job, "exported_from": spec.model, "export": spec.quant or spec.format}
        made["rounded_to"] = main_dtype(read_tensors(source.weights))
        unset = dict.fromkeys(("adapter", "adapter_sha256", "verdict"))
        read_card(source.folder).model_copy(update=made | unset).save(folder)
        shutil.rmtree(folder / ".merged", ignore_errors=True)


def _write(spec: ExportSpec, asked: Source, folder: Path, run: Run) -> Source:
    """Returns the whole model that it was made from. Each format's libraries are optional, and slow to import."""

    def whole(dtype: str | None = None) -> Source:
        source = stand_alone(asked, folder / ".merged", run, dtype)
        run.events.phase("converting")
        return source

    if spec.format == "gguf":
        from webui.kinds.export import to_gguf

        to_gguf.write(source := whole(), folder, spec.name, spec.quant or "q8_0", run)
    elif spec.format == "onnx":
        from webui.kinds.export import to_onnx

        to_onnx.write(source := whole("float32"), folder)
    else:
        from webui.kinds.export import to_compressed

        rows = to_compressed.calibration_rows(spec, asked, run)
        to_compressed.write(source := whole(), folder, spec.format, rows)
    return source


def _tokens_per_second(client: Client, source: Source) -> float:
    endless = dict.fromkeys(map(str, read_json(source.generation_config)["eos_token_id"]), -100)
    began = time.monotonic()
    question = [{"role": "user", "content": "Count from one."}]
    reply = client.complete(messages=question, max_tokens=_TIMED_TOKENS, temperature=0, logit_bias=endless)
    return reply["usage"]["completion_tokens"] / (time.monotonic() - began)


def _check(spec: ExportSpec, source: Source, run: Run) -> None:
    launch = alone(source)
    gpu_engine = installed_gpu_engine()
    if spec.format in ("fp8", "int4") and held_cards() and gpu_engine:  # what these formats are made for
        launch.engine = gpu_engine.name
    run.events.result(ExportResult(engine=launch.engine))
    with checked_engine(launch, run) as (engine, report):
        speed = (
            _tokens_per_second(engine.client, source) if engine and report.checks["smoke"].status != "fail" else None
        )
    if source.gguf and report.verdict != "fail":
        check_in_ollama(source, report, run)
    if report.cause and report.cause.key == "tuning_changed.quantised":
        finer = _FINER.get(spec.quant or spec.format)
        again = spec.changed(**finer, name=run.workspace.free_name(spec.name)) if finer else None
        report.cause = report.cause.with_action(again)
    size = sum(each.stat().st_size for each in source.folder.iterdir() if each.name != REFERENCE)
    figures = {"bytes": size, "tokens_per_second": speed}
    run.events.metrics(figures)
    run.events.report(report)
    noted = {"verdict": report.verdict, "figures": figures | {"tuning_kept": report.tuning_kept}}
    read_card(source.folder).model_copy(update=noted).save(source.folder)


def check_in_ollama(source: Source, report: Report, run: Run) -> None:
    """A failure there is the export's. Its files and tokens have been checked already, through llama.cpp."""
    from webui.kinds.export.ollama import private_ollama

    if programs.find("ollama") is None:
        return run.events.problem(warning("not_checked.ollama"))
    reference, own = read_reference(source.folder), Report(precision=report.precision)
    if reference:  # a Modelfile's template holds plain conversations only
        plain = [each for each in reference.probes if not each.tools]
        reference = reference.model_copy(update={"probes": plain}) if plain else None
    run.events.phase("ollama")
    try:
        with private_ollama(source.folder, run.folder) as client:
            client.complete(messages=[{"role": "user", "content": "Hi"}], max_tokens=1)  # an old one may not load it
            check_foreign(client, reference, own, run.events)
    except ProblemError as failure:
        return run.events.problem(warning("not_checked.ollama_failed", cause=failure.problem))
    own.checks["files"] = report.checks["files"]
    outcomes = {default_engine(source).title: Outcome.of(report), "Ollama": Outcome.of(own)}
    run.events.result(ExportResult(also_checked=outcomes))
    for name, check in own.checks.items():
        if check.status == "fail":
            report.note(name, check.problem)
    if own.verdict == "fail":
        key = "prompt_mismatch.ollama" if own.checks["prompt"].status == "fail" else "tuning_changed.ollama"
        report.cause = problem(key, cause=own.problems[0])
