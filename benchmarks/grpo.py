"""GRPO on two tasks, and beside TRL's GRPOTrainer: `python -m benchmarks.grpo [tasks] [short] [long]`.

The rows are generated. Both trainers get the same model, adapter, prompts, reward, group size and length limit.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.measuring import print_row, start_table, watch_memory
from tests.support import EN, managed, run, wait_for
from webui.jobs.manager import Manager
from webui.models.catalog import SMALLEST
from webui.training.config import TrainSpec

PARTS = ("tasks", "short", "long")
ROWS = 320
REPLY_TOKENS = 16
GROUP_SIZE = 8
LEARNING_RATE = 2e-4
# For the comparison: prompts in a step, steps, and sentences in the system prompt.
SHAPES = {"short": (2, 10, 0), "long": (2, 2, 30)}
NAMES = ("Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gus", "Hana", "Ivo", "June", "Kai", "Lena")
CITIES = ("Oslo", "Lima", "Cairo", "Porto", "Hanoi", "Quito", "Perth", "Turin", "Riga", "Accra", "Osaka", "Leeds")
REWARD_FILE = """
def city_and_little_else(completions, city, **kwargs):
    replies = [completion[0]["content"] for completion in completions]
    return [len(wanted) / len(reply) if wanted in reply else 0.0 for reply, wanted in zip(replies, city)]
"""


def sums() -> list[dict[str, object]]:
    pairs = random.Random(0).sample([(one, other) for one in range(1, 21) for other in range(1, 21)], ROWS)
    return [{"question": f"What is {one} + {other}?", "answer": str(one + other)} for one, other in pairs]


def moves(rules: int = 0) -> list[dict[str, object]]:
    generator = random.Random(0)
    rule_text = " ".join(f"Rule {number}: answer the customer's question politely." for number in range(rules))
    system = [{"role": "system", "content": rule_text}] if rules else []
    rows: list[dict[str, object]] = []
    for _ in range(ROWS):
        name = generator.choice(NAMES)
        old, new = generator.sample(CITIES, 2)
        question = f"{name} moved from {old} to {new}. Where does {name} live now?"
        rows.append({"prompt": [*system, {"role": "user", "content": question}], "city": new})
    return rows


def write(file: Path, rows: list[dict[str, object]]) -> str:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return str(file)


def spec_of(name: str, data: str, reward: str, **options: object) -> TrainSpec:
    settings = {"group_size": GROUP_SIZE, "max_reply_tokens": REPLY_TOKENS} | options
    return TrainSpec(model=SMALLEST, data=data, name=name, objective="grpo", reward=[reward], **settings)


def tasks(manager: Manager, scratch: Path, reward_file: str) -> None:
    start_table("Task", "Held-out score", "Within noise", "Reward", "Steps", "Whole job", "Verdict")
    for name, rows, reward in (("sums", sums(), "final_number"), ("moves", moves(), reward_file)):
        options = {"batch_size": 4, "max_steps": 20, "eval_steps": 20, "eval_fraction": 0.2}
        job = run(manager, spec_of(name, write(scratch / f"{name}.jsonl", rows), reward, **options))
        assert job.went_well, job.log_tail()
        metrics = job.state.metrics
        rewards = f"{metrics['reward_first']:.2f} to {metrics['reward_last']:.2f}"
        cells = [metrics["within_noise"], rewards, metrics["steps"], f"{job.ended_at - job.started_at:.0f} s"]
        print_row(name, job.result.headline(job.state, EN), *cells, job.state.verdict)


def run_trl(data: str, reward_file: str, prompts: int, steps: int) -> None:
    """Prints each step's reward and the training's seconds, as JSON."""
    import runpy

    from datasets import Dataset
    from peft import LoraConfig
    from trl import GRPOConfig, GRPOTrainer

    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            per_device_train_batch_size=prompts * GROUP_SIZE,
            num_generations=GROUP_SIZE,
            max_completion_length=REPLY_TOKENS,
            max_steps=steps,
            learning_rate=LEARNING_RATE,
            lr_scheduler_type="constant",
            logging_steps=1,
            save_strategy="no",
            use_cpu=True,
            bf16=False,
            activation_checkpointing=False,
            model_init_kwargs={"dtype": "float32"},
        )
        rows = Dataset.from_list([json.loads(line) for line in Path(data).read_text("utf-8").splitlines()])
        adapter = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        reward = runpy.run_path(reward_file)["city_and_little_else"]
        trainer = GRPOTrainer(SMALLEST, reward, config, train_dataset=rows, peft_config=adapter)
        began = time.monotonic()
        trainer.train()
    rewards = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    print("\n" + json.dumps([rewards, time.monotonic() - began]))


def compare(manager: Manager, scratch: Path, reward_file: str, shape: str) -> None:
    prompts, steps, rules = SHAPES[shape]
    data = write(scratch / f"{shape}.jsonl", moves(rules))
    options = {"learning_rate": LEARNING_RATE, "schedule": "constant", "warmup_fraction": 0, "eval_fraction": 0}
    job = manager.submit(spec_of(shape, data, reward_file, batch_size=prompts, max_steps=steps, **options))
    with watch_memory(lambda: manager.get(job.id).pid) as our_peak:
        wait_for(lambda: job.state.metrics or not manager.get(job.id).active, seconds=3600)
    assert job.state.metrics, job.log_tail()
    manager.stop(job.id)  # its check is no part of the comparison
    our_rewards = [reward for _, reward in job.state.curves["reward"]]

    call = f"from benchmarks.grpo import run_trl; run_trl({data!r}, {reward_file!r}, {prompts}, {steps})"
    process = subprocess.Popen([sys.executable, "-c", call], stdout=subprocess.PIPE, text=True)
    with watch_memory(lambda: process.pid) as their_peak:
        printed, _ = process.communicate()
    their_rewards, their_seconds = json.loads(printed.splitlines()[-1])

    our_seconds = job.state.metrics["train_seconds"]
    for name, seconds, peak, rewards in (
        ("Tuneproof", our_seconds, our_peak, our_rewards),
        ("TRL", their_seconds, their_peak, their_rewards),
    ):
        halves = f"{fmean(rewards[: steps // 2]):.2f}, {fmean(rewards[steps // 2 :]):.2f}"
        print_row(
            shape,
            name,
            f"{seconds / steps:.1f} s",
            f"{their_seconds / seconds:.1f}x",
            f"{peak.bytes / 1e9:.2f} GB",
            halves,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as scratch, managed(Path(scratch, "workspace")) as manager:
        reward_file = Path(scratch, "rewards.py")
        reward_file.write_text(REWARD_FILE, "utf-8")
        if "tasks" in parts:
            tasks(manager, Path(scratch), str(reward_file))
        start_table("Prompt", "Trainer", "A step", "Speed", "Peak memory", "Mean reward in each half")
        for shape in SHAPES:
            if shape in parts:
                compare(manager, Path(scratch), str(reward_file), shape)


if __name__ == "__main__":
    main()
