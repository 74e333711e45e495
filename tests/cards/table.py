"""How each model gets to an endpoint on each card. `python -m tests.cards.table` writes that into the manual."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.cards.models import described
from webui.models.catalog import CATALOG
from webui.models.size.shape import shape_of
from webui.system import programs
from webui.system.devices import Device
from webui.training.config import TrainSpec
from webui.training.memory.estimation import Lengths
from webui.training.memory.pipeline import plan_pipeline

PAGE = Path(__file__).parents[2] / "docs/explanation/memory.md"
MODELS = [
    *(suggestion.id for suggestion in CATALOG),
    "Qwen/Qwen3-8B",
    "Qwen/Qwen3-14B",
    "openai/gpt-oss-20b",
    "Qwen/Qwen3-30B-A3B",
]
CARD_GIGABYTES = (8, 12, 16, 24, 80)
ROWS = Lengths(longest=1024, mean=512)
GB = 2**30


def machine(*gigabytes, has_bfloat16=True):
    cards = [Device(f"cuda:{at}", "card", size * GB, has_bfloat16=has_bfloat16) for at, size in enumerate(gigabytes)]
    return [*cards, Device("cpu", "CPU", 128 * GB)]


@contextmanager
def installed(*names):
    with patch.object(programs, "find", lambda program: program if program in names else None):
        yield


def planned(folder, model, devices, lengths=ROWS, **options):
    spec = TrainSpec(model=model, data="rows", name="a", **{"deploy": True} | options)
    return plan_pipeline(spec, shape_of(described(folder, model)), lengths, devices)


def cell(pipeline):
    if pipeline.refusal:
        return "refused"
    trained = "NF4" if pipeline.training.spec.quantize == "nf4" else "16 bits"
    served = {"whole": "merge", "adapter": "adapter"}[pipeline.served]
    return f"{trained}, {served}" + ("" if pipeline.steps[-1].engine == "vllm" else " \\*")


def table(folder):
    rows = [["Model", *(f"{size} GB" for size in CARD_GIGABYTES)], ["---"] * (1 + len(CARD_GIGABYTES))]
    with installed("vllm"):
        for model in MODELS:
            cells = [cell(planned(folder, model, machine(size))) for size in CARD_GIGABYTES]
            rows.append([model.partition("/")[2], *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        text = table(Path(temporary))
    old = re.compile(r"^\| Model \| 8 GB .*\n(\|.*\n)*", re.M)
    PAGE.write_text(old.sub(lambda _: text, PAGE.read_text()))
    print(text)
