"""python -m benchmarks.features DATA FOLDER [--rows N] [--model M] [--system TEXT] [--only FEATURE ...]

Times each command from its start to its end, in float32, and then the plain program for the same result. DATA holds
nl2bash/train.jsonl. The models are kept in FOLDER, so that a later feature can be timed again by itself.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.features import plain
from benchmarks.measuring import phases, print_row, start_table
from tests.support import managed, tuneproof, use_test_engines
from webui.jobs.manager import Manager
from webui.models.catalog import SMALLEST
from webui.models.locate import find

TEACHER = "HuggingFaceTB/SmolLM2-360M-Instruct"
_PREVIEWED_ROWS = 500  # for each of --rows
_TRAINING = {
    "--epochs": 1,
    "--batch-size": plain.BATCH_SIZE,
    "--lora-rank": plain.RANK,
    "--learning-rate": plain.LEARNING_RATE,
    "--precision": "float32",
    "--eval-fraction": 0,
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Feature:
    name: str
    command: list[object]
    plain_program: list[object]  # empty where the command does little else than run another's program
    makes: str = ""  # the name of a model or a file


def write_files(arguments: argparse.Namespace, folder: Path) -> dict[str, Path]:
    """Writes the rows in TRL's layouts, which Tuneproof reads too."""
    lines = (arguments.data / "nl2bash/train.jsonl").read_text("utf-8").splitlines()
    system = [{"role": "system", "content": arguments.system}] if arguments.system else []
    rows = [
        {
            "prompt": [*system, {"role": "user", "content": pair["question"]}],
            "completion": [{"role": "assistant", "content": pair["answer"]}],
        }
        for pair in map(json.loads, lines)
    ]
    trained = rows[: arguments.rows]
    others = rows[-arguments.rows :]
    pairs = list(zip(trained, others, strict=True))
    contents: dict[str, list[Row]] = {
        "sft": trained,
        "distill": trained,
        "dpo": [
            {"prompt": row["prompt"], "chosen": row["completion"], "rejected": other["completion"]}
            for row, other in pairs
        ],
        "kto": [
            row | {"label": True} if number % 2 else row | {"completion": other["completion"], "label": False}
            for number, (row, other) in enumerate(pairs)
        ],
        "test": others,
        "preview": list(islice(cycle(rows), _PREVIEWED_ROWS * arguments.rows)),
    }
    files = {name: folder / f"{name}.jsonl" for name in contents}
    for name, file in files.items():
        file.write_text("".join(json.dumps(row) + "\n" for row in contents[name]), "utf-8")
    return files


def features(arguments: argparse.Namespace, folder: Path, manager: Manager) -> list[Feature]:
    files = write_files(arguments, folder)
    base = find(arguments.model, manager.workspace, trust_remote_code=False).weights
    teacher = find(TEACHER, manager.workspace, trust_remote_code=False).weights
    adapter = manager.workspace.models / "sft"
    merged = manager.workspace.models / "merged"
    output = folder / "plain"
    asking = ["--data", files["test"], "--max-tokens", plain.REPLY_TOKENS]
    question = ["--prompt", "List the files in this folder", "--max-tokens", plain.REPLY_TOKENS]

    def training(objective: str, *flags: object) -> Feature:
        command = ["train", "--model", base, "--data", files[objective], "--name", objective, "--objective", objective]
        command += [f"{flag}={value}" for flag, value in _TRAINING.items()]
        plain_program = ["train", objective, base, files[objective], output, teacher]
        return Feature(objective, [*command, *flags], plain_program, makes=objective)

    def export(format_: str) -> Feature:
        return Feature(format_, ["export", merged, "--format", format_, "--name", format_], [], makes=format_)

    def replies(count: int, *models: Path) -> list[object]:
        return ["reply", files["test"], count, *models]

    return [
        Feature("preview", ["data", files["preview"], "--model", base], ["preview", base, files["preview"]]),
        training("sft"),
        training("dpo"),
        training("kto"),
        training("distill", "--teacher", teacher),
        Feature("merge", ["merge", adapter, "--name", "merged"], ["merge", adapter, output], makes="merged"),
        Feature("verify", ["verify", merged], replies(1, merged)),
        Feature("chat", ["chat", merged, *question], replies(1, merged)),
        Feature("deploy", ["deploy", merged], replies(1, merged)),
        Feature("eval", ["eval", merged, *asking], replies(arguments.rows, base, merged)),
        Feature("predict", ["predict", merged, *asking], replies(arguments.rows, merged)),
        Feature(
            "teacher",
            ["generate", "--teacher", merged, "--name", f"taught-{time.time():.0f}", *asking],
            replies(arguments.rows, merged),
        ),
        *map(export, ("gguf", "fp8", "int4", "onnx")),
    ]


def time_command(feature: Feature, manager: Manager) -> tuple[float, str]:
    """Returns its seconds, and how its job spent them."""
    if feature.makes:
        shutil.rmtree(manager.workspace.models / feature.makes, ignore_errors=True)
    began = time.time()
    ended = tuneproof(manager, *feature.command)
    seconds = time.time() - began
    assert ended.returncode == 0, ended.stdout + ended.stderr
    own_jobs = [job for job in manager.recent() if job.queued_at > began and not job.traits.is_companion]
    spent = "; ".join(map(phases, own_jobs))
    for job in manager.active():
        manager.stop(job.id)
    return seconds, spent


def time_plain_program(feature: Feature) -> float:
    command = [sys.executable, "-m", plain.__name__, *map(str, feature.plain_program)]
    began = time.time()
    ended = subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return time.time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=24)
    parser.add_argument("--model", default=SMALLEST, help="A size of SmolLM2, whose tokenizer the teacher has.")
    parser.add_argument("--system", help="A system prompt for every row.")
    parser.add_argument("--only", nargs="+", help="Most need the results of sft and merge.")
    parser.add_argument("--no-plain", action="store_true", help="Leave the plain programs out.")
    arguments = parser.parse_args()
    use_test_engines()
    folder = arguments.folder.resolve()
    start_table("Feature", "Tuneproof", "Plain program", "Times Tuneproof's", "Seconds in each phase")
    with managed(folder / "workspace") as manager:
        for feature in features(arguments, folder, manager):
            if arguments.only and feature.name not in arguments.only:
                continue
            seconds, spent = time_command(feature, manager)
            beside = ["", ""]
            if feature.plain_program and not arguments.no_plain:
                plain_seconds = time_plain_program(feature)
                beside = [f"{plain_seconds:.1f} s", f"{plain_seconds / seconds:.1f}"]
            print_row(feature.name, f"{seconds:.1f} s", *beside, spent)


if __name__ == "__main__":
    main()
