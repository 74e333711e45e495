"""Replay, doubted rows and the smallest export, on 8 intents of Banking77 (Casanueva et al. 2020).

    python -m benchmarks.quality FOLDER [replay] [doubts] [smallest] [--flipped SHARE ...]

FOLDER has train.csv and test.csv. Every training has the default settings.
"""

import argparse
import csv
import json
import random
import tempfile
from pathlib import Path

from benchmarks.measuring import print_row, start_table
from tests.support import EN, managed, run
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.export.config import ExportSpec
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.models.catalog import SMALLEST
from webui.training.analysis import review
from webui.training.config import USUAL_REPLAY, TrainSpec

INTENTS = 8
ROWS_PER_INTENT = 60
FLIPPED_SHARE = 0.05
FLIPPING_SEED = 1  # the measure of doubt was chosen with 0
PARTS = ("replay", "doubts", "smallest")

Rows = list[tuple[str, str]]


def read(file: Path) -> Rows:
    with file.open(encoding="utf-8", newline="") as opened:
        return [(row["text"].strip(), row["category"]) for row in csv.DictReader(opened)]


def write(file: Path, rows: Rows) -> str:
    with file.open("w", encoding="utf-8", newline="") as opened:
        csv.writer(opened).writerows([("question", "answer"), *rows])
    return str(file)


def finished(job: Job) -> Job:
    assert job.went_well, job.log_tail()
    return job


def pairs_in(job: Job) -> list[tuple[str, str]]:
    rows = (json.loads(line)["messages"] for line in Path(job.state.output).read_text("utf-8").splitlines())
    return [(question["content"], answer["content"]) for question, answer in rows]


class Bench:
    def __init__(self, manager: Manager, folder: Path, scratch: Path) -> None:
        self.manager = manager
        self.scratch = scratch
        all_rows = read(folder / "train.csv")
        self.intents = list(dict.fromkeys(intent for _, intent in all_rows))[:INTENTS]
        self.rows: Rows = []
        for intent in self.intents:
            self.rows += [row for row in all_rows if row[1] == intent][:ROWS_PER_INTENT]
        self.clean_file = write(scratch / "clean.csv", self.rows)
        self.test_rows = [row for row in read(folder / "test.csv") if row[1] in self.intents]
        self.test_file = write(scratch / "test.csv", self.test_rows)

    def train(self, name: str, data: str, replay: float | None = None) -> Job:
        return finished(run(self.manager, TrainSpec(model=SMALLEST, data=data, name=name, replay=replay)))

    def test_accuracy(self, name: str) -> float:
        """Labelling the test rows asks this model alone, where an evaluation would ask its base too."""
        replies = finished(run(self.manager, GenerateSpec(teacher=name, data=self.test_file, name=name, max_tokens=24)))
        return len(set(pairs_in(replies)) & set(self.test_rows)) / len(self.test_rows)

    def print_scores(self, training: Job) -> None:
        evaluation = run(self.manager, EvalSpec(model=training.name, data=self.test_file)).result.evaluation
        own = training.state.metrics
        print_row(
            training.name,
            f"{own['base_score']:.0%} to {own['score']:.0%} on {own['scored_rows']}",
            f"{own['train_seconds']:.0f} s",
            f"{own['score_seconds'] / own['train_seconds']:.1%}",
            f"{evaluation.main.tuned.value:.1%}",
            f"{evaluation.forgetting.drop:.2f}",
            f"{evaluation.forgetting.likeness:.0%}",
            training.result.advice.key,
        )

    def doubts(self, flipped_share: float) -> None:
        generator = random.Random(FLIPPING_SEED)
        rows = list(self.rows)
        flipped = set()
        for index in generator.sample(range(len(rows)), round(flipped_share * len(rows))):
            question, intent = rows[index]
            rows[index] = question, generator.choice([other for other in self.intents if other != intent])
            flipped.add(question)
        name = f"flipped-{100 * flipped_share:.0f}"
        noisy = self.train(name, write(self.scratch / f"{name}.csv", rows))

        doubts = review.read_doubts(noisy.folder)
        found = [doubt for doubt in doubts if doubt.prompt in flipped]
        dropped = [review.Decision(index=doubt.index, choice="drop") for doubt in found]
        version = review.new_version(noisy.folder, noisy.spec.data, dropped, self.manager.workspace)
        cleaned = self.train(f"{name}-cleaned", str(version.file))

        held_out = {row.messages[0]["content"] for row in job_rows(noisy.folder, HELD_OUT_FILE)}
        true_answers = dict(self.rows)
        print_row(
            f"{flipped_share:.0%}",
            len(flipped - held_out),
            f"{len(found)} of {len(doubts)}",
            sum(true_answers[doubt.prompt] == doubt.reply for doubt in found),
            *(f"{self.test_accuracy(training.name):.1%}" for training in (noisy, cleaned)),
        )

    def smallest(self) -> None:
        job = run(self.manager, ExportSpec(model="plain", format="gguf", quant="smallest", name="smallest"))
        print("\n".join(job.result.summary(job.state, EN)), job.state.verdict, sep="\n")
        on_test_rows = run(self.manager, EvalSpec(model="smallest", base="plain", data=self.test_file))
        print(*on_test_rows.result.summary(on_test_rows.state, EN)[:2], sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--flipped", type=float, nargs="+", default=[FLIPPED_SHARE])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, managed(Path(scratch, "workspace")) as manager:
        bench = Bench(manager, arguments.folder, Path(scratch))
        if {"replay", "smallest"} & set(arguments.parts):
            start_table("Run", "Held-out", "Training", "Scoring's share", "Test", "Forgetting", "Likeness", "Advice")
            bench.print_scores(bench.train("plain", bench.clean_file))
        if "replay" in arguments.parts:
            bench.print_scores(bench.train("replay", bench.clean_file, USUAL_REPLAY))
        if "doubts" in arguments.parts:
            start_table("Flipped", "In training", "Listed", "Own answer true", "Test", "Test, without those")
            for share in arguments.flipped:
                bench.doubts(share)
        if "smallest" in arguments.parts:
            bench.smallest()


if __name__ == "__main__":
    main()
