"""Memory with each family's real config and vocabulary, and random weights: `python -m benchmarks.families [NAME ...]`.

The first table holds each family's training estimate to its peak. The second takes a model that is mostly vocabulary
through every step.
"""

import argparse
import random
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.measuring import estimate_cells, print_row, start_table
from tests.families import rows
from tests.families.build import build
from tests.families.published import FAMILIES, GEMMA3, Family
from tests.support import managed
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.size.shape import shape_of
from webui.training.config import TrainSpec

# These replace each family's own sizes, so that its model is small enough to train on a CPU.
_SIZES = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "moe_intermediate_size": 384,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "hidden_size_per_layer_input": 64,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "num_experts": 32,
    "num_local_experts": 8,
}
_LAYERS = 6
_WORDS = ("parcel", "weather", "about", "where", "post", "cold")  # one token each, with their space
_QUESTION_WORDS = 20
_ALLOWANCE_BYTES = 1.5e9  # what a step may take beyond the model in float32

# Two more names that the command accepts, beside those of the families.
_LONG_ANSWER = "long-answer"
_LARGE_VOCABULARY = "vocabulary"

_GEMMA3_270M = {
    "model_type": "gemma3_text",
    "architectures": ["Gemma3ForCausalLM"],
    "torch_dtype": "bfloat16",
    "vocab_size": 262_144,
    "hidden_size": 640,
    "intermediate_size": 2048,
    "num_hidden_layers": 18,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "sliding_window": 512,
    "max_position_embeddings": 32_768,
}


def _write_rows(file: Path, count: int, answer_words: int) -> str:
    rng = random.Random(0)

    def message(role: str, words: int) -> dict[str, str]:
        return {"role": role, "content": " ".join(rng.choices(_WORDS, k=words))}

    conversations = []
    for _ in range(count):
        question = message("user", _QUESTION_WORDS)
        answer = message("assistant", answer_words)
        conversations.append({"messages": [question, answer]})
    return rows.write(file, conversations)


def _print_estimate_and_peak(family: Family, batch_size: int, answer_words: int) -> None:
    """Trains for two steps, and prints a row that compares the memory estimate with the measured peak."""
    steps = 2
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        model = build(family, Path(temporary, "model"), _SIZES, _LAYERS)
        data = _write_rows(Path(temporary, "rows.jsonl"), steps * batch_size, answer_words)
        spec = TrainSpec(
            model=str(model),
            data=data,
            name="a",
            max_steps=steps,
            batch_size=batch_size,
            eval_fraction=0,
            max_length=8192,
        )
        job = manager.submit(spec)
        while job.active and "peak_bytes" not in job.state.metrics:
            time.sleep(0.2)
            job = manager.get(job.id)
        metrics = job.state.metrics
        assert metrics, job.log_tail(3000)
    print_row(family.name, f"{batch_size} × {answer_words:,}", *estimate_cells(metrics))


def _resident_bytes(processes: list[psutil.Process]) -> int:
    """Returns the processes' memory. Mapped files count once, as all of them map the same libraries and weights."""
    usages = [process.memory_info() for process in processes]
    private_bytes = sum(usage.rss - usage.shared for usage in usages)
    mapped_bytes = max(usage.shared for usage in usages)
    return private_bytes + mapped_bytes


def _peak_of_all_processes(manager: Manager, job: Job) -> tuple[Job, int]:
    """Follows a job until it ends or serves. Returns it, with the peak bytes of its worker and all descendants."""
    peak = 0
    while job.active and not job.serving:
        with suppress(psutil.Error):
            if job.pid:
                worker = psutil.Process(job.pid)
                processes = [worker, *worker.children(recursive=True)]
                peak = max(peak, _resident_bytes(processes))
        time.sleep(0.02)
        job = manager.get(job.id)
    return job, peak


def _gemma3_270m() -> Family:
    """Returns Gemma 3 at its smallest published size, which reads no images and is mostly vocabulary."""
    special = {token: id_ for token, id_ in GEMMA3.special.items() if "image" not in token}
    tokenizer = {name: token for name, token in GEMMA3.tokenizer.items() if token in special}
    return replace(GEMMA3, config=_GEMMA3_270M, special=special, tokenizer=tokenizer, processor=None, tensors=[])


def _print_pipeline_peaks() -> None:
    """Trains, merges and deploys a model with a large vocabulary, and prints the peak memory of each job."""
    start_table("Step", "Verdict", "Peak of all its processes", "The model in float32, plus 1.5 GB")
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        model = build(_gemma3_270m(), Path(temporary, "model"), sizes={}, layers=_GEMMA3_270M["num_hidden_layers"])
        float32_bytes = 4 * shape_of(model).parameters
        limit = float32_bytes + _ALLOWANCE_BYTES
        data = rows.write(Path(temporary, "rows.jsonl"), rows.PLAIN_ROWS)
        training = manager.submit(TrainSpec(model=str(model), data=data, name="a", max_steps=20, deploy=True))
        for queued in manager.store.pipeline(training):
            job, peak = _peak_of_all_processes(manager, queued)
            print_row(job.kind, job.state.verdict, f"{peak / 1e9:.2f} GB", f"{limit / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*FAMILIES, _LONG_ANSWER, _LARGE_VOCABULARY])
    names = parser.parse_args().names
    start_table("Family", "Rows × answer tokens", "Estimate", "Peak", "Off by")
    for name in names:
        if name == _LONG_ANSWER:
            _print_estimate_and_peak(FAMILIES["qwen3_5"], batch_size=1, answer_words=4096)
        elif name != _LARGE_VOCABULARY:
            _print_estimate_and_peak(FAMILIES[name], batch_size=4, answer_words=200)
    if _LARGE_VOCABULARY in names:
        _print_pipeline_peaks()


if __name__ == "__main__":
    main()
