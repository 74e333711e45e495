"""Generated rows. They use so few words that a model with random weights learns their task in a few dozen steps."""

import json
import random
from collections.abc import Iterable
from pathlib import Path

Messages = list[dict[str, str]]

# A question's last word decides its answer. Each of these words is one token of the generated tokenizer.
ANSWERS = {
    "invoice": "Team: billing",
    "parcel": "Team: delivery",
    "refund": "Team: returns",
    "password": "Team: account",
}
FILLER_WORDS = ("about", "again", "check", "help", "last", "look", "new", "now", "please", "that", "today", "with")


def filler(words: int, chance: random.Random) -> str:
    return " ".join(chance.choices(FILLER_WORDS, k=words))


def task_rows(count: int, seed: int) -> list[Messages]:
    """Returns questions with their answers, taking the topics in turn."""
    chance = random.Random(seed)
    topics = list(ANSWERS)
    rows = []
    for number in range(count):
        topic = topics[number % len(topics)]
        question = f"{filler(3, chance)} {topic}"
        rows.append([{"role": "user", "content": question}, {"role": "assistant", "content": ANSWERS[topic]}])
    return rows


def write_rows(file: Path, rows: Iterable[Messages]) -> Path:
    file.write_text("".join(json.dumps({"messages": row}) + "\n" for row in rows), "utf-8")
    return file
