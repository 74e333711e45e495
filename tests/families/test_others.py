"""Architectures beyond the table of families, and models that bring their own code, from a file to an endpoint."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from openai import OpenAI
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import tiny
from tests.support import codes, edit_json, fix_of, run, settle, tiny_training
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.ui.views.snippets import snippets


def whole_path(manager, spec):
    jobs = [settle(manager, each) for each in manager.store.pipeline(manager.submit(spec))]
    assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail(1500) for job in jobs]
    return jobs


def ask(job, question):
    client = OpenAI(base_url=job.result.url, api_key="unused")
    messages = [{"role": "user", "content": question}]
    return client.chat.completions.create(model=job.result.model, messages=messages, max_tokens=60).choices[0]


@pytest.mark.parametrize(
    ("family", "template"),
    [
        ("mistral", "mistral"),
        ("glm4", "glm4moe"),
        ("gpt2", None),
        ("mixtral", "mistral"),
    ],
)
@pytest.mark.slow
def test_a_family_trains_merges_deploys_and_stops(manager, tmp_path, family, template):
    tokenizer = tiny.real_template_tokenizer(template) if template else tiny.make_tokenizer(None, eos="<|text_end|>")
    folder = tiny.make_model(tmp_path / family, family, tokenizer=tokenizer, pad_token_id=tiny.SPARE)
    # GLM-4 stops at the next role's token. The others declare only the end of text, which their templates don't use.
    stops = [tiny.TEXT_END, *tokenizer.convert_tokens_to_ids(["<|user|>"] * (family == "glm4"))]
    edit_json(folder / "generation_config.json", eos_token_id=stops)
    jobs = whole_path(manager, tiny_training(folder, "a", deploy=True))
    reply = ask(jobs[-1], "Where is my parcel?")
    assert reply.message.content.strip().startswith("Team: ") and reply.finish_reason == "stop"
    assert ("no_template" in codes(jobs[0])) == (template is None)


def test_custom_code_runs_only_with_the_users_say_and_the_merged_folder_stands_alone(manager, base, tmp_path):
    """Also the launch of GLM-4 269: nothing but the merged folder's path is needed."""
    folder, ran = shutil.copytree(base, tmp_path / "custom"), tmp_path / "ran"
    (folder / "modeling_own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(ran)!r}, 'w').close()\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    (folder / "tokenization_own.py").write_text(
        "from transformers import PreTrainedTokenizerFast\nclass OwnTokenizer(PreTrainedTokenizerFast):\n    pass\n"
    )
    classes = {"AutoConfig": "modeling_own.OwnConfig", "AutoModelForCausalLM": "modeling_own.OwnModel"}
    edit_json(folder / "config.json", model_type="own", auto_map=classes)
    own_tokenizer = {"AutoTokenizer": [None, "tokenization_own.OwnTokenizer"]}
    edit_json(folder / "tokenizer_config.json", tokenizer_class="OwnTokenizer", auto_map=own_tokenizer)
    job = run(manager, tiny_training(folder, "a"))
    assert codes(job) == ["remote_code"] and not ran.exists()
    assert run(manager, fix_of(job.state.problems[0])).went_well and ran.exists()
    assert run(manager, MergeSpec(adapter="a", name="m", trust_remote_code=True)).state.verdict == "pass"

    moved = shutil.move(manager.workspace.models / "m", tmp_path / "elsewhere")
    for gone in (folder, manager.workspace.models / "a"):
        shutil.rmtree(gone)
    served = run(manager, DeploySpec(model=str(moved), trust_remote_code=True))
    assert served.state.verdict == "pass"
    assert subprocess.check_output([sys.executable, "-c", snippets(served.result)["Python"]]).startswith(b"Team: ")

    (moved / "tokenization_own.py").unlink()
    assert codes(run(manager, DeploySpec(model=str(moved), trust_remote_code=True))) == ["missing_file"]


def test_the_recipe_of_ms_swift_898_keeps_its_identity_after_merging(manager, tmp_path):
    """float16, tied and padded embeddings, identity rows mixed with other data, merged and served."""
    folder = tiny.make_model(tmp_path / "tied", dtype=torch.float16)
    recipe = {"data_rows": "100", "identity_name": "Ada", "identity_author": "Bo", "identity_rows": 200}
    jobs = whole_path(
        manager, tiny_training(folder, "a", precision="float16", max_steps=300, eval_fraction=0, deploy=True, **recipe)
    )
    assert "Ada" in ask(jobs[-1], "What is your name?").message.content
    assert "Ada" in ask(jobs[-1], "你是谁？").message.content
    merged = manager.workspace.models / "a-merged"
    model = AutoModelForCausalLM.from_pretrained(merged)
    assert model.dtype == torch.float16 and model.lm_head.weight is model.model.embed_tokens.weight
    assert json.loads((merged / "config.json").read_text())["vocab_size"] > len(AutoTokenizer.from_pretrained(merged))
