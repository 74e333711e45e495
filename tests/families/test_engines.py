"""Families in other programs than Tuneproof's own: vLLM's parsers, and the quantizer."""

from dataclasses import replace

import pytest

from tests.families import rows
from tests.families.build import TINY, build
from tests.families.published import FAMILIES, LLAMA3, MISTRAL, QWEN3_5
from tests.families.table import Asker, reasoning_cell, tool_cell
from tests.support import need, run, tiny_training, weights
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec

pytestmark = pytest.mark.slow


def as_llama(family):
    """Its tokens and its template on a plain model, since vLLM's CPU build lacks kernels for some architectures."""
    config = LLAMA3.config | {"vocab_size": family.text["vocab_size"], "bos_token_id": None, "eos_token_id": None}
    return replace(family, config=config, processor=None, tensors=[])


@pytest.mark.parametrize("name", ["gemma4", "qwen3_5", "mistral3", "phi4"])
def test_vllm_gives_reasoning_and_calls_apart_from_the_answer(manager, tmp_path, name):
    need("vllm")
    family = as_llama(FAMILIES[name])
    base = build(family, tmp_path / "base", TINY | {"hidden_size": 128})
    data = rows.write(tmp_path / "rows.jsonl", rows.ROWS)
    trained = run(manager, tiny_training(base, "a", data=data, batch_size=4, max_steps=80, learning_rate=0.005))
    assert trained.state.verdict == "pass", trained.log_tail(2000)
    # vLLM's Llama takes no adapter with a vocabulary as large as Gemma's.
    assert run(manager, MergeSpec(adapter="a", name="merged")).went_well
    served = run(manager, DeploySpec(model="merged", engine="vllm", max_length=1024))
    assert served.state.verdict == "pass", served.log_tail(4000)
    ask = Asker(served)
    assert reasoning_cell(family, ask).startswith("no: " if family.no_reasoning else "pass")
    assert tool_cell(family, ask) == "pass"


@pytest.mark.parametrize("family", [MISTRAL, QWEN3_5], ids=["mistral3", "qwen3_5"])
def test_the_quantizer_takes_a_vision_model_and_leaves_its_tower_alone(manager, tmp_path, family):
    need("llmcompressor")
    config = {name: value for name, value in family.config.items() if name != "quantization_config"}
    base = build(replace(family, config=config, tensors=[]), tmp_path / "base")
    data = rows.write(tmp_path / "rows.jsonl", rows.PLAIN_ROWS)
    job = run(manager, ExportSpec(model=str(base), format="int4", data=data, name="small"))
    assert job.went_well, job.log_tail(4000)
    packed = [name for name in weights(manager.workspace.models / "small") if name.endswith("weight_packed")]
    assert packed and all("language_model" in name for name in packed)
