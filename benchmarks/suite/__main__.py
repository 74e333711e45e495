"""python -m benchmarks.suite DATA FOLDER [--tasks ...] [--rows ...] [--models ...] [--test] [--peer TOOL=PYTHON]

DATA has a folder for each task. Each result is kept in FOLDER as it comes, so the same command resumes.
Compare settings with --recipe, such as "epochs=2 learning_rate=1e-3", on validation rows. Give --test only at the end.
"""

import argparse
import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.measuring import has_gpu, print_row, start_table
from benchmarks.suite.scoring import adapter_score, baseline_scores
from benchmarks.suite.tasks import TASKS, Draw, Task, draw
from benchmarks.training import Request, train_with_peer
from tests.support import managed
from webui.core.events import Events, Run
from webui.core.workspace import read_json, write_json, write_text
from webui.data.records import BadRow
from webui.data.scorers.registry import scorers
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.catalog import SMALLEST
from webui.models.locate import Source, fetch
from webui.training.config import TrainSpec

DEFAULTS = "defaults"
_BASELINES = ("classical", "nearest", "prompted")
_ALL_CHECKPOINTS = 1000

Figures = dict[str, Any]


@dataclass
class Cell:
    """One task, at one size, with one base."""

    task: Task
    rows: int
    model: str
    arguments: argparse.Namespace
    manager: Manager

    @cached_property
    def folder(self) -> Path:
        name = f"{self.task.folder}-{self.rows}-{Path(self.model).name}-{self.arguments.draw}"
        folder = self.arguments.folder.resolve() / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def drawn(self) -> Draw:
        return draw(self.task, self.arguments.data, self.rows, self.arguments.draw, self.arguments.test)

    @cached_property
    def file(self) -> Path:
        file = self.folder / "rows.jsonl"
        write_text(file, "".join(json.dumps(row.as_openai()) + "\n" for row in self.drawn.training_rows))
        return file

    @cached_property
    def base(self) -> Source:
        return fetch(self.model, Run(self.manager.workspace, self.folder, Events(self.folder, echo=False)), False)

    def kept(self, name: str, measure: Callable[[], Figures]) -> Figures:
        file = self.folder / ("test.json" if self.arguments.test else "validation.json")
        if name not in read_json(file):
            figures = measure()
            write_json(file, read_json(file) | {name: figures})
        return read_json(file)[name]

    def score(self, adapter: Path) -> float:
        return adapter_score(self.base, adapter, self.drawn, scorers()[self.task.scorer])

    def baselines(self) -> Figures:
        return self.kept("baselines", lambda: baseline_scores(self.base, self.drawn, scorers()[self.task.scorer]))

    def job(self, recipe: str) -> Job:
        """Returns the finished training, which may be from an earlier sitting."""
        name = hashlib.sha256(f"{self.folder.name} {recipe}".encode()).hexdigest()[:12]
        if earlier := [job for job in self.manager.recent() if job.name == name and job.went_well]:
            return earlier[0]
        shutil.rmtree(self.manager.workspace.models / name, ignore_errors=True)
        settings: dict[str, Any] = {"keep_checkpoints": _ALL_CHECKPOINTS if recipe == DEFAULTS else 2, "sweep": []}
        for option, _, value in (word.partition("=") for word in recipe.split() if word != DEFAULTS):
            if "," in value:
                settings["sweep"].append(f"{option}={value}")
            else:
                settings[option] = value
        job = self.manager.submit(TrainSpec(model=self.model, data=str(self.file), name=name, **settings))
        while (job := self.manager.get(job.id)).active:
            time.sleep(1)
        assert job.went_well, job.log_tail()
        return job

    def tuneproof(self, recipe: str) -> Figures:
        def measure() -> Figures:
            job = self.job(recipe)
            race = job.result.race
            return {
                "score": self.score(Path(job.state.output)),
                "seconds": job.state.metrics["train_seconds"],
                "job_seconds": job.ended_at - job.started_at,
                "winner": race.winner.changes if race else None,
            }

        return self.kept(recipe, measure)

    def is_fair_to(self, tool: str) -> bool:
        """LLaMA-Factory teaches Granite a form of tool calls that only its own server asks for and reads."""
        return tool != "LLaMA-Factory" or not any(row.tools for row in self.drawn.training_rows)

    def peer(self, tool: str, python: str) -> Figures:
        def measure() -> Figures:
            output = self.folder / tool
            shutil.rmtree(output, ignore_errors=True)
            request = Request(model=str(self.base.weights), data=str(self.file), output=str(output), on_gpu=has_gpu())
            trained = train_with_peer(f"{tool}, its defaults", python, request)
            return {"score": self.score(trained.adapter), "seconds": trained.seconds}

        return self.kept(tool, measure)

    def seconds_to_reach(self, tool: str, score: float) -> float | None:
        """Returns the training time up to the first checkpoint of the defaults that scores as high."""

        def measure() -> Figures:
            job = self.job(DEFAULTS)
            checkpoints = {int(path.name.rpartition("-")[2]): path for path in job.folder.glob("checkpoints/*")}
            step = next((step for step in sorted(checkpoints) if self.score(checkpoints[step]) >= score), None)
            return {"seconds": step and job.state.metrics["train_seconds"] * step / max(checkpoints)}

        return self.kept(f"reaching {tool}", measure)["seconds"]


def _shown(figures: Figures) -> str:
    whole_job = f" of {figures['job_seconds']:.0f}" if "job_seconds" in figures else ""
    winner = f", {figures['winner']}" if figures.get("winner") else ""
    return f"{figures['score']:.1%} ({figures['seconds']:.0f}{whole_job} s{winner})"


def _cells_of_row(cell: Cell, recipes: list[str], peers: dict[str, str]) -> list[str]:
    try:
        baselines = cell.baselines()
    except BadRow:
        return ["The base's chat template can't write these rows."]
    cells = [f"{baselines[name]:.1%}" if name in baselines else "" for name in _BASELINES]
    cells += [_shown(cell.tuneproof(recipe)) for recipe in recipes]
    by_peer = {tool: cell.peer(tool, python) for tool, python in peers.items() if cell.is_fair_to(tool)}
    cells += [_shown(by_peer[tool]) if tool in by_peer else "" for tool in peers]
    if by_peer:
        better = max(by_peer, key=lambda tool: by_peer[tool]["score"])
        seconds = cell.seconds_to_reach(better, by_peer[better]["score"])
        cells.append(f"{seconds / by_peer[better]['seconds']:.2f}" if seconds else "never")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="By default all that may be used.")
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 500], help="0 stands for all.")
    parser.add_argument("--models", nargs="+", default=[SMALLEST, "ibm-granite/granite-4.0-350m"])
    parser.add_argument("--draw", type=int, default=0, help="The seed that draws the rows.")
    parser.add_argument("--test", action="store_true", help="Score on the test files.")
    parser.add_argument("--recipe", action="append", help="Options of train. Values with commas make a race.")
    parser.add_argument("--peer", action="append", default=[], help="TRL=PYTHON or LLaMA-Factory=PYTHON")
    arguments = parser.parse_args()
    allowed = [name for name, task in TASKS.items() if arguments.test or task.is_for_tuning]
    if kept_out := set(arguments.tasks or ()) - set(allowed):
        parser.error(f"{', '.join(kept_out)} is kept out of tuning, and runs only with --test.")
    recipes = arguments.recipe or [DEFAULTS]
    peers = dict(peer.split("=", 1) for peer in arguments.peer)

    reaching = ["Share of the better one's time to its score"] if peers else []
    start_table("Task", "Rows", "Base", *_BASELINES, *recipes, *peers, *reaching)
    with managed(arguments.folder.resolve() / "workspace") as manager:
        for model, rows, name in product(arguments.models, arguments.rows, arguments.tasks or allowed):
            cell = Cell(TASKS[name], rows, model, arguments, manager)
            print_row(name, len(cell.drawn.training_rows), Path(model).name, *_cells_of_row(cell, recipes, peers))


if __name__ == "__main__":
    main()
