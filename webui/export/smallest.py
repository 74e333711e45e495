"""Find the smallest GGUF file that does the model's task as well as the unquantized one."""

import math
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import error, warning
from webui.core.statistics import mean_interval
from webui.core.verdicts import Report
from webui.data.conversation import Conversation
from webui.data.scorers.registry import suggest
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.data.split import question_key
from webui.evaluation.comparison import Comparison
from webui.evaluation.responses import Asker
from webui.export.calibration import tokenize
from webui.export.format import Conversion
from webui.export.result import ExportResult, Outcome, Trial
from webui.export.to_gguf import UNQUANTIZED, quantize, write_unquantized
from webui.models.folder import GGUF, read_card
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.models.provenance.lineage import text_rows, training_folder
from webui.models.stored.tensors import main_dtype, read_tensors
from webui.serve.running import start_engine
from webui.system import programs
from webui.verify.artefact import launch_for_check
from webui.verify.checks import USUAL, check_engine
from webui.verify.reference import read_reference

LADDER = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "q3_k_m", "q2_k")
MIN_ROWS = 30
_MAX_ROWS = 300
_MAX_DROP = 0.05  # of a file that is as good, even if a larger drop could be chance
_MIN_TELLING_SCORE = 0.1  # a model that scores less has too little to lose
_CHUNK_TOKENS = 256
_MIN_CHUNKS = 3  # llama-imatrix needs two
_MAX_CHUNKS = 64


@dataclass(frozen=True)
class SearchRows:
    for_calibration: list[Conversation]
    for_scoring: list[Conversation]  # none of them is among the others


def rows_for(conversion: Conversion) -> SearchRows:
    """Scores on --data, or else on the held-out rows. Calibrates on the training's rows, or else on half of --data."""
    folder = conversion.original.folder
    workspace = conversion.run.workspace
    calibration = text_rows(folder, workspace, None)
    job = training_folder(folder, workspace)
    if conversion.data:
        scoring = text_rows(folder, workspace, conversion.data, read_card(folder).system)
    else:
        scoring = list(islice(job_rows(job, HELD_OUT_FILE), _MAX_ROWS)) if job else []
    scoring = [row for row in scoring if row.messages and not row.images and not row.is_bad][:_MAX_ROWS]
    scored_questions = set(map(question_key, scoring))
    calibration = [row for row in calibration if question_key(row) not in scored_questions]
    if not calibration:
        calibration = scoring[::2]
        scoring = scoring[1::2]
    if len(scoring) < MIN_ROWS:
        raise error("invalid_option.few_to_score", model=conversion.model, rows=len(scoring), needed=MIN_ROWS)
    return SearchRows(calibration, scoring)


def write(source: Source, folder: Path, name: str, rows: SearchRows, run: Run) -> str:
    """Tries ever coarser quantizations until one does worse. Keeps the smallest before it, and returns its name."""
    write_unquantized(source, folder, name, run)
    search = _Search(source, rows.for_scoring, run)
    kept = search.try_file("f16", folder / UNQUANTIZED)
    kept_file = folder / UNQUANTIZED
    ladder: tuple[str, ...] = LADDER if kept.outcome == "as_good" else ()
    if ladder and kept.score.value < _MIN_TELLING_SCORE:
        run.events.problem(warning("barely_trained.too_low_to_compare", score=kept.score.value))
        ladder = LADDER[:1]

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        matrix = _importance_matrix(source, folder / UNQUANTIZED, rows.for_calibration, Path(scratch), run)
        for quant in ladder:
            run.events.phase("quantising")
            file = folder / f"{quant}.gguf"
            quantize(folder / UNQUANTIZED, file, quant, matrix)
            trial = search.try_file(quant, file)
            if trial.outcome != "as_good" or trial.bytes >= kept.bytes:
                file.unlink()
                if trial.outcome != "as_good":
                    break
                continue
            kept = trial
            kept_file = file.replace(folder / GGUF)

    kept_file.replace(folder / GGUF)
    (folder / UNQUANTIZED).unlink(missing_ok=True)
    run.events.result(ExportResult(kept_quant=kept.quant))
    return kept.quant


def _importance_matrix(source: Source, model: Path, rows: list[Conversation], scratch: Path, run: Run) -> Path:
    """Has llama.cpp measure which weights matter on these rows, as the model's template writes them."""
    run.events.phase("calibrating")
    token_ids = tokenize(source, rows)
    tokenizer = load_format(source).tokenizer
    repeats = math.ceil(_MIN_CHUNKS * _CHUNK_TOKENS / sum(map(len, token_ids)))
    text = scratch / "rows.txt"
    text.write_text(repeats * "".join(map(tokenizer.decode, token_ids)), "utf-8")
    matrix = scratch / "importance.gguf"
    command = [
        *(programs.require("llama-imatrix"), "--model", str(model), "--file", str(text), "--output", str(matrix)),
        *("--ctx-size", str(_CHUNK_TOKENS), "--chunks", str(_MAX_CHUNKS), "--parse-special", "--no-escape", "--no-ppl"),
    ]
    programs.Running(command).require_success("llama-imatrix")
    return matrix


class _Search:
    """Scores and checks each file, and compares it with the first."""

    def __init__(self, source: Source, rows: list[Conversation], run: Run) -> None:
        self._reference = read_reference(source.folder, run.workspace)
        self._rounded_to = main_dtype(read_tensors(source.weights))
        self._rounded_away = read_card(source.folder).rounded_away
        self._scorer = suggest(rows)
        self._rows = [self._scorer.scored_part(row) for row in rows]
        self._run = run
        self._full_scores: list[float] = []
        self._trials: list[Trial] = []

    def try_file(self, quant: str, file: Path) -> Trial:
        events = self._run.events
        events.phase("loading")
        launch = launch_for_check(Source(base=str(file), weights=file.parent, gguf=file))
        report = Report(precision=self._rounded_to, rounded_away=self._rounded_away)
        with start_engine(launch) as engine:
            check_engine(engine.client, self._reference, report, events, USUAL)
            events.phase("evaluating")
            _, scores = Asker(engine.client, events).scored_replies(self._rows, self._scorer)
        self._full_scores = self._full_scores or scores

        outcome = "failed" if report.verdict == "fail" else compare_scores(scores, self._full_scores)
        trial = Trial(quant=quant, bytes=file.stat().st_size, score=mean_interval(scores), outcome=outcome)
        self._trials.append(trial)
        events.result(ExportResult(trials=self._trials, metric=self._scorer.name, scored_rows=len(self._rows)))
        return trial


def compare_scores(scores: list[float], full_scores: list[float]) -> Outcome:
    comparison = Comparison(scores, full_scores)
    if comparison.is_worse:
        return "worse"
    return "unproved" if comparison.drop > _MAX_DROP else "as_good"
