"""All of Banking77 (Casanueva et al. 2020): `python benchmarks/banking77.py FOLDER`, with train.csv and test.csv.

The learning rate is chosen on rows held out of the training file. The test file is read once, at the end.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RATES = ("0.0005", "0.0015")


def tuneproof(*arguments: object) -> Any:
    command = [sys.executable, "-m", "webui", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["metrics"]


def main(folder: Path) -> None:
    train = ["train", "--model", MODEL, "--data", folder / "train.csv", "--lora-rank", 32, "--batch-size", 16]
    pilot = [*train, "--data-rows", 1200, "--eval-fraction", 0.25, "--epochs", 1, "--eval-steps", 1000]
    losses = {
        rate: tuneproof(*pilot, "--name", f"pilot-{rate}", "--learning-rate", rate)["eval_loss"] for rate in RATES
    }
    print("Held-out losses:", losses)
    best = min(losses, key=losses.__getitem__)
    print(tuneproof(*train, "--name", "banking77", "--learning-rate", best, "--eval-fraction", 0, "--epochs", 2))
    print(tuneproof("eval", "banking77", "--data", folder / "test.csv"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
