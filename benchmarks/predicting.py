"""python -m benchmarks.predicting target|speed|update DATA FOLDER: predict's threshold, its speed, and ways to update.

DATA is as for the suite. The models are kept in FOLDER, so a second run trains nothing again.
"""

import argparse
import csv
import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from benchmarks.measuring import print_row, start_table
from benchmarks.suite.tasks import TASKS, Draw, draw
from tests.support import managed, settle
from webui.core.spec import JobSpec
from webui.data.conversation import Conversation
from webui.data.options import DataOptions
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.train.recipe import retraining
from webui.models.catalog import SMALLEST
from webui.training.config import TrainSpec

_TRAINING_ROWS = 600
_ADDED_ROWS = 150
_BATCH_SIZES = (16, 64)
_REPLY_TOKENS = 64

Json = dict[str, Any]


@dataclass
class Bench:
    data: Path
    folder: Path
    manager: Manager

    def run(self, spec: JobSpec) -> Job:
        job = settle(self.manager, self.manager.submit(spec), seconds=7200)
        assert job.went_well, job.log_tail()
        return job

    def make(self, spec: JobSpec) -> str:
        if spec.job_name not in self.manager.workspace.model_names():
            self.run(spec)
        return spec.job_name

    def table(self, name: str, rows: list[Conversation]) -> str:
        file = self.folder / f"{name}.csv"
        with file.open("w", encoding="utf-8", newline="") as opened:
            writer = csv.writer(opened)
            writer.writerow(["question", "answer"])
            writer.writerows([row.messages[-2]["content"], expected_answer(row)] for row in rows)
        return str(file)

    def trained(self, task: str, seed: int, held_out: int = 0) -> tuple[str, Draw]:
        """With `held_out`, so many further rows are held out, in place of a tenth."""
        drawn = draw(TASKS[task], self.data, _TRAINING_ROWS + held_out, seed, on_test_rows=True)
        rows = drawn.training_rows
        name = f"{task}-{seed}"
        eval_data = None
        if held_out:
            rows = random.Random(seed).sample(rows, len(rows))
            name += f"-{held_out}"
            eval_data = self.table("held-out", rows[:held_out])
        spec = TrainSpec(model=SMALLEST, data=self.table(name, rows[held_out:]), eval_data=eval_data, name=name)
        return self.make(spec), drawn

    def predict(self, model: str, file: str, target: float | None = None) -> list[Json]:
        job = self.run(PredictSpec(model=model, data=file, format="jsonl", target_accuracy=target))
        return list(map(json.loads, Path(str(job.state.output)).read_bytes().splitlines()))

    def are_right(self, task: str, predicted: list[Json], rows: list[Conversation]) -> list[bool]:
        scorer = scorers()[TASKS[task].scorer]
        return [scorer.is_right(each["prediction"] or "", row) for each, row in zip(predicted, rows, strict=True)]


def target(bench: Bench, arguments: argparse.Namespace) -> None:
    start_table("Task", "Draw", "Target", "Right, of all", "Answered", "Right, of those", "Off the subject, declined")
    task = arguments.task
    with (bench.data / "clinc/out_of_scope.csv").open(encoding="utf-8") as file:
        lines = list(csv.reader(file))[1:] if task == "clinc" else []
    off_subject = [Conversation([{"role": "user", "content": text}, {"content": ""}]) for text, *_ in lines]
    for seed in arguments.draws:
        model, drawn = bench.trained(task, seed, arguments.held_out)
        rows = drawn.scored_rows
        for accuracy in arguments.targets:
            predicted = bench.predict(model, bench.table("test", rows + off_subject), accuracy)
            own, others = predicted[: len(rows)], predicted[len(rows) :]
            are_right = bench.are_right(task, own, rows)
            answered = [is_right for is_right, each in zip(are_right, own, strict=True) if not each["unsure"]]
            shares = [accuracy, fmean(are_right), len(answered) / len(rows), fmean(answered) if answered else None]
            shares.append(fmean(each["unsure"] for each in others) if others else None)
            print_row(task, seed, *("" if share is None else f"{share:.1%}" for share in shares))


def _batched_generate(folder: Path, rows: list[Conversation], batch_size: int) -> tuple[float, list[str]]:
    """As a user would write it, and sorted by length, so that it pads little."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    began = time.monotonic()
    order = sorted(range(len(rows)), key=lambda index: len(rows[index].messages[0]["content"]))
    replies = {}
    for start in range(0, len(order), batch_size):
        indices = order[start : start + batch_size]
        chats = [rows[index].messages[:-1] for index in indices]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=_REPLY_TOKENS, do_sample=False)
        texts = tokenizer.batch_decode(written[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        replies |= dict(zip(indices, texts, strict=True))
    return time.monotonic() - began, [replies[index] for index in range(len(rows))]


def _timed_with_peak(bench: Bench, model: str, file: str) -> tuple[Job, int]:
    """Returns the job, and the most memory that its worker and its engine had."""
    job = bench.manager.submit(PredictSpec(model=model, data=file, format="jsonl"))
    peak = 0
    while (job := bench.manager.get(job.id)).active:
        if job.pid and job.state.phase == "predicting":
            with suppress(psutil.NoSuchProcess):
                worker = psutil.Process(job.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (worker, *worker.children(recursive=True))))
        time.sleep(1)
    assert job.went_well, job.log_tail()
    return job, peak


def speed(bench: Bench, arguments: argparse.Namespace) -> None:
    adapter, drawn = bench.trained(arguments.task, arguments.draws[0])
    model = bench.make(MergeSpec(adapter=adapter, name=f"{adapter}-merged", dtype="float32"))
    rows = draw(TASKS[arguments.task], bench.data, 0, 0, on_test_rows=True).training_rows
    if TASKS[arguments.task].labels:  # on others, a model that is not held to its labels would ramble
        labels = set(map(expected_answer, drawn.training_rows))
        rows = [row for row in rows if expected_answer(row) in labels]
    few, many = rows[: arguments.rows], rows[: 10 * arguments.rows]
    start_table("Tool", "Rows", "Replying", "Whole job", "Peak memory", "Same reply")
    replies: list[str] = []
    for some in (few, many):
        job, peak = _timed_with_peak(bench, model, bench.table("timed", some))
        lines = Path(str(job.state.output)).read_bytes().splitlines()
        replies = replies or [json.loads(line)["prediction"] for line in lines]
        whole = (job.ended_at or 0) - (job.started_at or 0)
        print_row(
            "predict", len(some), f"{job.state.metrics['seconds']:.1f} s", f"{whole:.1f} s", f"{peak / 1e9:.2f} GB", ""
        )
    for size in _BATCH_SIZES:
        seconds, theirs = _batched_generate(bench.manager.workspace.models / model, few, size)
        same = fmean(one == other for one, other in zip(replies, theirs, strict=True))
        print_row(f"generate, batches of {size}", len(few), f"{seconds:.1f} s", "", "", f"{same:.1%}")


def update(bench: Bench, arguments: argparse.Namespace) -> None:
    """A tenth of the added rows are corrections: the first version has learned them with another row's answer."""
    start_table("Task", "Draw", "Way", "Right", "Rows that became wrong", "Corrections learned")
    task = arguments.task
    for seed in arguments.draws:
        drawn = draw(TASKS[task], bench.data, _TRAINING_ROWS, seed, on_test_rows=False)
        rows = random.Random(seed).sample(drawn.training_rows, len(drawn.training_rows))
        added, old = rows[:_ADDED_ROWS], rows[_ADDED_ROWS:]
        corrections = old[: _ADDED_ROWS // 10]
        mistaken = [
            Conversation([*row.messages[:-1], other.messages[-1]])
            for row, other in zip(corrections, added, strict=False)
        ]
        name = f"{task}-{seed}-before"
        first = bench.make(
            TrainSpec(model=SMALLEST, data=bench.table(name, mistaken + old[len(mistaken) :]), name=name)
        )
        new_rows = DataOptions(data=bench.table("added", added + corrections))
        workspace = bench.manager.workspace
        going_on = retraining(workspace.models / first, new_rows, f"{task}-{seed}-continued", workspace).spec
        afresh = going_on.changed(model=SMALLEST, name=f"{task}-{seed}-afresh")
        ways = {"before": first, "afresh": bench.make(afresh), "from the adapter": bench.make(going_on)}

        asked = drawn.scored_rows + corrections
        were_right: list[bool] = []
        for way, model in ways.items():
            are_right = bench.are_right(task, bench.predict(model, bench.table("asked", asked)), asked)
            scored, corrected = are_right[: -len(corrections)], are_right[-len(corrections) :]
            were_right = were_right or scored
            lost = sum(was and not is_still for was, is_still in zip(were_right, scored, strict=True))
            print_row(task, seed, way, f"{fmean(scored):.1%}", lost, f"{sum(corrected)} of {len(corrected)}")


def main() -> None:
    parts = {"target": target, "speed": speed, "update": update}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", choices=("clinc", "banking77", "snips"), default="clinc")
    parser.add_argument("--draws", nargs="+", type=int, default=[10, 11, 12, 13, 14])
    parser.add_argument("--targets", nargs="+", type=float, default=[0.95])
    parser.add_argument("--held-out", type=int, default=0, help="Further rows to hold out, in place of a tenth.")
    parser.add_argument("--rows", type=int, default=300, help="The smaller of the two tables that are timed.")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    with managed(folder / "workspace") as manager:
        parts[arguments.part](Bench(arguments.data, folder, manager), arguments)


if __name__ == "__main__":
    main()
