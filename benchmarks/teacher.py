"""A teacher's labels, a student of them, distillation, and questions from a document.

    python -m benchmarks.teacher FOLDER [labels] [distill] [questions] [--teacher ADAPTER]

FOLDER has Banking77's train.csv and test.csv. By default the teacher is the plain run of `benchmarks.quality`.
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from benchmarks.measuring import print_row, start_table
from benchmarks.quality import Bench, finished, pairs_in, read
from tests.browser.driver import launch_chromium
from tests.support import EN, managed, run
from webui.data.report import rejects
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.models.catalog import SMALLEST
from webui.training.analysis import review
from webui.training.config import TrainSpec

PARTS = ("labels", "distill", "questions")
UNLABELLED_ROWS = 480
FEW_ROWS = 64
QUESTION_WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HANDBOOK = Path(__file__).parents[1] / "docs/examples/handbook.md"


def label(bench: Bench, folder: Path, teacher: str) -> Job:
    """The teacher labels texts of its intents that it was not trained on, from a file of one column."""
    known = dict(bench.rows)
    unseen = [row for row in read(folder / "train.csv") if row[1] in bench.intents and row[0] not in known]
    truth = dict(random.Random(0).sample(unseen, min(UNLABELLED_ROWS, len(unseen))))
    file = bench.scratch / "texts.csv"
    with file.open("w", encoding="utf-8", newline="") as opened:
        csv.writer(opened).writerows([["text"], *([text] for text in truth)])

    spec = GenerateSpec(teacher=teacher, data=str(file), name="labelled", labels=",".join(bench.intents))
    job = finished(run(bench.manager, spec))
    wrong = {question for question, answer in pairs_in(job) if truth[question] != answer}
    least_confident = review.read_doubts(job.folder)[: len(truth) // 10]
    print(
        f"\n{job.state.metrics} in {job.result.seconds:.0f} s. Right: {1 - len(wrong) / job.state.metrics['rows']:.1%}."
    )
    print(
        f"Of {len(wrong)} wrong labels, {sum(row.prompt in wrong for row in least_confident)} are in the first tenth."
    )
    return job


def train_student(bench: Bench, labelled: Job) -> None:
    training = finished(run(bench.manager, TrainSpec(model=SMALLEST, data=labelled.state.output, name="student")))
    print(training.result.headline(training.state, EN))
    compared = finished(run(bench.manager, EvalSpec(model="student", data=bench.test_file))).result.evaluation
    start_table("Model", "Accuracy on the test rows", "Size", "Tokens a second")
    for contender in compared.side_by_side.contenders:
        print_row(contender.role, *contender.cells())
    print(f"The gap is within noise: {compared.side_by_side.gap_is_noise}")


def distill(bench: Bench, labelled: Job, teacher: str) -> None:
    """Both students get the same few rows, in the same order, for the same steps."""
    few = bench.scratch / "few.jsonl"
    few.write_text("".join(Path(labelled.state.output).read_text("utf-8").splitlines(True)[:FEW_ROWS]), "utf-8")
    start_table(f"On {FEW_ROWS} rows", "Accuracy on the test rows", "Training")
    for name, options in (("text", {}), ("distilled", {"objective": "distill", "teacher": teacher})):
        spec = TrainSpec(model=SMALLEST, data=str(few), name=name, eval_fraction=0, score="none", **options)
        seconds = finished(run(bench.manager, spec)).state.metrics["train_seconds"]
        print_row(name, f"{bench.test_accuracy(name):.1%}", f"{seconds:.0f} s")


def questions(manager: Manager, scratch: Path) -> None:
    document = scratch / "handbook.pdf"
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page()
        page.set_content(MarkdownIt().render(HANDBOOK.read_text("utf-8")))
        page.pdf(path=document)
    job = finished(run(manager, GenerateSpec(teacher=QUESTION_WRITER, data=str(document), name="handbook")))
    print(f"\n{job.result.asked_rows} passages gave {job.state.metrics} in {job.result.seconds:.0f} s.")
    print(*pairs_in(job), *(reject.problem().message(EN) for reject in rejects.of_job(job.folder)), sep="\n")
    training = finished(run(manager, TrainSpec(model=SMALLEST, data=job.state.output, name="handbook")))
    print(training.state.verdict, *training.result.summary(training.state, EN), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--teacher")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, managed(Path(scratch, "workspace")) as manager:
        if {"labels", "distill"} & set(arguments.parts):
            bench = Bench(manager, arguments.folder, Path(scratch))
            teacher = arguments.teacher or bench.train("plain", bench.clean_file).name
            labelled = label(bench, arguments.folder, teacher)
        if "labels" in arguments.parts:
            train_student(bench, labelled)
        if "distill" in arguments.parts:
            distill(bench, labelled, teacher)
        if "questions" in arguments.parts:
            questions(manager, Path(scratch))


if __name__ == "__main__":
    main()
