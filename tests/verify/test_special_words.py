"""Answers that contain special tokens, which servers drop from a reply (LLaMA-Factory 6345)."""

import json

import pytest
from openai import OpenAI

from tests import support, tiny
from tests.support import need, run, tiny_training
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import copy_tokenizer

ANSWER = "<box>delivery</box>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("special")
    tokenizer = tiny.make_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["<box>", "</box>"]})
    base = tiny.make_model(root / "base", tokenizer=tokenizer, head_dim=32, hidden_size=128)  # vLLM needs that
    rows = [{"question": f"Where is parcel {number}?", "answer": ANSWER} for number in range(20)]
    (root / "rows.json").write_text(json.dumps(rows))
    with support.managed(root / "workspace") as manager:
        training = tiny_training(base, "tuned", data=str(root / "rows.json"), learning_rate=0.004)
        assert run(manager, training).state.verdict == "pass"
        yield manager


@pytest.mark.parametrize("engine", ["builtin", "llama.cpp", pytest.param("vllm", marks=pytest.mark.slow)])
def test_they_reach_the_client(site, engine):
    model = "tuned"
    if engine == "llama.cpp":
        need("llama-server")
        model = run(site, ExportSpec(model="tuned", format="gguf", quant="f16", name="gguf")).name
    job = run(site, DeploySpec(model=model, engine=engine))
    assert job.serving, job.log_tail(3000)
    with OpenAI(base_url=job.result.url, api_key="unused") as client:
        reply = client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": "Where is parcel 3?"}]
        )
    site.stop(job.id)
    assert reply.choices[0].message.content == ANSWER


def test_a_model_whose_tokenizer_has_them_dropped_fails(site):
    folder = site.workspace.models / run(site, MergeSpec(adapter="tuned", name="merged")).name
    copy_tokenizer(site.workspace.root.parent / "base", folder)  # as another tool's merge would
    job = run(site, VerifySpec(target="merged"))
    assert (job.state.verdict, job.state.problems[0].key) == ("fail", "api_error.dropped_token")
