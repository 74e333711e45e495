"""Check what other tools write: their own healthy merges, and the mistakes of five public bug reports.

python -m benchmarks.other_tools --peer PEFT=PYTHON --peer TRL=PYTHON --peer LLaMA-Factory=PYTHON --peer ms-swift=PYTHON

Each tool trains SmolLM2 on the sample data, and merges with its own command. The mistakes are then made with the first
tool's adapter, in real PEFT and Ollama.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from benchmarks.journey import commands_of
from benchmarks.measuring import print_row, start_table
from benchmarks.training import Request, make_model, train_with_peer
from tests.rows import SAMPLE
from tests.support import edit_json, managed, run, use_test_engines
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.export.gguf_format.ollama import MODELFILE, private_ollama
from webui.export.gguf_format.writer import write_gguf
from webui.jobs.manager import Manager
from webui.kinds.verify.spec import VerifySpec
from webui.models.catalog import SMALLEST
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format

_SYSTEM = {"role": "system", "content": "Name the team for this ticket."}
_PASSES = 3  # over the rows


@dataclass(frozen=True)
class Tuned:
    base: Path
    adapter: Path

    def on(self, base: Path | str, **loading: Any) -> PeftModel:
        return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, **loading), self.adapter)

    def save(self, model: Any, folder: Path) -> Path:
        model.save_pretrained(folder)
        AutoTokenizer.from_pretrained(self.base).save_pretrained(folder)
        return folder


@contextmanager
def merged_into_the_pretrained_sibling(tuned: Tuned, folder: Path) -> Iterator[Path]:
    yield tuned.save(tuned.on(SMALLEST.removesuffix("-Instruct"), dtype="float32").merge_and_unload(), folder)


@contextmanager
def merged_into_4_bit_weights(tuned: Tuned, folder: Path) -> Iterator[Path]:
    in_4_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    yield tuned.save(tuned.on(tuned.base, quantization_config=in_4_bits).merge_and_unload(), folder)


@contextmanager
def unloaded_without_merging(tuned: Tuned, folder: Path) -> Iterator[Path]:
    yield tuned.save(tuned.on(tuned.base).unload(), folder)


@contextmanager
def saved_without_its_stop_token(tuned: Tuned, folder: Path) -> Iterator[Path]:
    tuned.save(tuned.on(tuned.base).merge_and_unload(), folder)
    edit_json(folder / "tokenizer_config.json", eos_token="<|endoftext|>")
    for name in ("config.json", "generation_config.json"):
        edit_json(folder / name, eos_token_id=AutoTokenizer.from_pretrained(folder).eos_token_id)
    yield folder


@contextmanager
def in_ollama_without_its_template(tuned: Tuned, folder: Path) -> Iterator[str]:
    source = Source(base="merged", weights=tuned.save(tuned.on(tuned.base).merge_and_unload(), folder))
    write_gguf(source, load_format(source), folder / "model.gguf", "merged", lambda done, total: None)
    (folder / MODELFILE).write_text("FROM model.gguf\nTEMPLATE {{ .Prompt }}\n")
    with private_ollama(folder, folder) as client:
        yield client.url


MISTAKES: dict[str, Callable[[Tuned, Path], AbstractContextManager[Path | str]]] = {
    "LLaMA-Factory 2276": merged_into_the_pretrained_sibling,
    "peft 1043": merged_into_4_bit_weights,
    "trl 386": unloaded_without_merging,
    "LLaMA-Factory 2075": saved_without_its_stop_token,
    "ollama 8363": in_ollama_without_its_template,
}


def check(manager: Manager, title: str, target: Path | str, adapter: Path, data: Path) -> str | None:
    job = run(manager, VerifySpec(target=str(target), adapter=str(adapter), data=str(data)))
    problems = job.state.report.problems if job.state.report else job.state.problems
    print_row(title, job.state.verdict or job.status, ", ".join(problem.key for problem in problems))
    return job.state.verdict


def write_rows(file: Path) -> Path:
    rows = read_beginning(DataOptions(data=str(SAMPLE))).rows
    file.write_text("".join(json.dumps({"messages": [_SYSTEM, *row.messages]}) + "\n" for row in rows) * _PASSES)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", required=True, metavar="TOOL=PYTHON")
    parser.add_argument("--keep", help="A new folder in which to leave what was written.")
    arguments = parser.parse_args()
    use_test_engines()
    start_table("Written by", "Verdict", "Problems")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.keep or temporary)
        base = make_model(folder, on_gpu=False, name=SMALLEST)
        data = write_rows(folder / "rows.jsonl")
        with managed(folder / "checks") as manager:
            adapters = []
            as_expected = []
            for tool, python in (peer.split("=", 1) for peer in arguments.peer):
                request = Request(model=str(base), data=str(data), output=str(folder / tool), on_gpu=False)
                adapters.append(train_with_peer(tool, python, request).adapter)
                merged = folder / f"{tool}-merged"
                merge = commands_of(tool, python, str(base), adapters[-1], merged, port=0).merge
                subprocess.run(
                    list(map(str, merge)), check=True, stdout=sys.stderr, env=os.environ | {"HF_HUB_OFFLINE": "1"}
                )
                as_expected.append(check(manager, tool, merged, adapters[-1], data) == "pass")
            for report, mistake in MISTAKES.items():
                with mistake(Tuned(base, adapters[0]), folder / mistake.__name__) as target:
                    title = f"{report}: {mistake.__name__.replace('_', ' ')}"
                    as_expected.append(check(manager, title, target, adapters[0], data) == "fail")
    sys.exit(not all(as_expected))


if __name__ == "__main__":
    main()
