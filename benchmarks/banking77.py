"""The whole path on real input, with default settings: train, merge, deploy, then ask through the API.

    python benchmarks/banking77.py FOLDER

FOLDER holds train.csv and test.csv of Banking77 (Casanueva et al. 2020). The intents and rows are the first in the
training file, not chosen.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from openai import OpenAI

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INTENTS, ROWS_EACH = 8, 60


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def tuneproof(*arguments: str) -> Any:
    done = subprocess.run([sys.executable, "-m", "webui", *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main(folder: Path, scratch: Path) -> None:
    os.environ["TUNEPROOF_HOME"] = str(scratch / "workspace")
    train = read(folder / "train.csv")
    intents = list(dict.fromkeys(row["category"] for row in train))[:INTENTS]
    test = [row for row in read(folder / "test.csv") if row["category"] in intents]
    with (scratch / "intents.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["text", "category"])
        writer.writeheader()
        for intent in intents:
            writer.writerows([row for row in train if row["category"] == intent][:ROWS_EACH])

    began = time.monotonic()
    result = tuneproof("train", "--model", MODEL, "--data", file.name, "--name", "intents", "--deploy")
    served = time.monotonic()
    try:
        client = OpenAI(base_url=result["url"], api_key="unused")

        def is_right(row: dict[str, str]) -> bool:
            reply = client.chat.completions.create(model="intents", messages=[{"role": "user", "content": row["text"]}])
            return reply.choices[0].message.content == row["category"]

        with ThreadPoolExecutor(16) as pool:
            right = sum(pool.map(is_right, test))
        asked = time.monotonic()
        for job in reversed(tuneproof("jobs")):
            if job["verdict"]:
                print(f"{job['kind']:<8}{job['verdict']}, tuning kept {job['tuning_kept']:.4f}")
    finally:
        tuneproof("stop", result["job"])
    print(f"training           {result['metrics']['train_seconds']:.0f} s")
    print(f"file to endpoint   {served - began:.0f} s")
    print(f"asking {len(test)} rows    {asked - served:.0f} s")
    print(f"exact match        {right} / {len(test)} = {right / len(test):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().folder, Path(scratch))
