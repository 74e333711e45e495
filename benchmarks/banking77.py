"""All of Banking77 (Casanueva et al. 2020): `python benchmarks/banking77.py FOLDER`, with train.csv and test.csv.

The learning rate is chosen on rows held out of the training file. The test file is read once, at the end.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from webui.data.conversation import Conversation
from webui.data.scorers.exact_match import SCORER as EXACT_MATCH
from webui.evaluation.baselines import baseline_replies

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LEARNING_RATES = ("0.0005", "0.0015")


def tuneproof(*arguments: object) -> dict[str, Any]:
    """Runs a Tuneproof command to its end, and returns the job's metrics."""
    command = [sys.executable, "-m", "webui", *map(str, arguments), "--json"]
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(finished.stdout)["metrics"]


def baseline_scores(folder: Path) -> dict[str, float]:
    def rows(name: str) -> list[Conversation]:
        with (folder / name).open(newline="") as file:
            pairs = [(row["text"], row["category"]) for row in csv.DictReader(file)]
        turns = [[{"role": "user", "content": text}, {"role": "assistant", "content": label}] for text, label in pairs]
        return [Conversation(messages) for messages in turns]

    test_rows = rows("test.csv")
    replies = baseline_replies(rows("train.csv"), test_rows)
    return {name: fmean(EXACT_MATCH.score_each(texts, test_rows)) for name, texts in replies.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("Baselines:", baseline_scores(folder))

    train = ["train", "--model", MODEL, "--data", folder / "train.csv", "--lora-rank", 32, "--batch-size", 16]
    pilot = [*train, "--data-rows", 1200, "--eval-fraction", 0.25, "--epochs", 1, "--eval-steps", 1000]
    validation_losses = {}
    for rate in LEARNING_RATES:
        metrics = tuneproof(*pilot, "--name", f"pilot-{rate}", "--learning-rate", rate)
        validation_losses[rate] = metrics["eval_loss"]
    print("Held-out losses:", validation_losses)

    best_rate = min(LEARNING_RATES, key=lambda rate: validation_losses[rate])
    print(tuneproof(*train, "--name", "banking77", "--learning-rate", best_rate, "--eval-fraction", 0, "--epochs", 2))
    print(tuneproof("eval", "banking77", "--data", folder / "test.csv"))


if __name__ == "__main__":
    main()
