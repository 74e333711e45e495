import json
import resource
import shutil
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.faults import edit_weights
from tests.support import codes, fix_of, run, tiny_training, tuneproof
from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation
from webui.data.tokenize.chat_format import ChatFormat
from webui.models.locate import Source
from webui.training.model import preflight
from webui.training.rows.prepare import prepare

ROW = Conversation([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A rather long answer."}])


@pytest.mark.parametrize(
    ("family", "keys"),
    [("phi3", []), ("qwen3", ["thinking"]), ("llama3_2", ["dated"]), ("smollm2", ["default_system"])],
)
def test_templates_that_a_client_could_get_differently_are_pointed_out(family, keys):
    chat = ChatFormat(tiny.real_template_tokenizer(family), [tiny.TEXT_END])
    found = preflight.template_warnings(chat, Counter([None, "S"]))
    assert [problem.key for problem in found] == [f"prompt_mismatch.{key}" for key in keys]


def test_a_template_that_writes_bos_twice_is_pointed_out():
    tokenizer = tiny.make_tokenizer("{{ bos_token }}" + tiny.TEMPLATE)
    tokenizer.bos_token = "<|start|>"
    [found] = preflight.template_warnings(ChatFormat(tokenizer, [tiny.END]), Counter([None]))
    assert found.key == "prompt_mismatch.double_bos"


@pytest.mark.parametrize(("limit", "code"), [(4, "no_trainable_tokens"), (12, "never_stops")])
def test_a_limit_that_cuts_every_answer_or_its_end_is_refused_and_the_offered_one_works(base, tmp_path, limit, code):
    spec = tiny_training(base, "a")
    chat = ChatFormat(tiny.make_tokenizer(), [tiny.END])
    with pytest.raises(ProblemError) as refused:
        prepare(spec, [ROW], None, chat, limit, tmp_path, Events(tmp_path))
    assert refused.value.problem.code == code
    offered_limit = fix_of(refused.value.problem).max_length
    data = prepare(spec, [ROW], None, chat, offered_limit, tmp_path, Events(tmp_path))
    assert data.train[0].labels[-1] == tiny.END


def test_float16_is_refused_for_a_family_that_overflows_it(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gemma3_text"}')
    with pytest.raises(ProblemError) as refused:
        preflight.check_precision(tiny_training(tmp_path, "a", precision="float16"), Source(base="g", weights=tmp_path))
    assert (refused.value.problem.code, fix_of(refused.value.problem).precision) == ("not_finite", None)


def test_too_little_disk_is_refused(base, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**5))
    with pytest.raises(ProblemError) as refused:
        preflight.check_disk(AutoModelForCausalLM.from_pretrained(base), tmp_path)
    assert refused.value.problem.code == "disk_full"


def test_an_untrained_end_of_turn_is_refused_and_the_plain_template_works(manager, tmp_path):
    folder = tiny.make_model(
        tmp_path / "raw",
        tokenizer=tiny.make_tokenizer(eos="<|text_end|>"),
        eos_token_id=tiny.TEXT_END,
        pad_token_id=tiny.SPARE,
    )

    def never_seen(tensors):
        tensors["model.embed_tokens.weight"][tiny.END] = tensors["model.embed_tokens.weight"][-2]
        return tensors

    edit_weights(folder, never_seen)
    job = run(manager, tiny_training(folder, "a"))
    assert (job.status, codes(job), job.state.curves) == ("failed", ["never_stops"], {})
    assert run(manager, fix_of(job.state.problems[0])).state.verdict == "pass"


@pytest.mark.skipif(sys.platform != "linux" or torch.version.cuda is not None, reason="limits a CPU build's memory")
def test_the_longest_batch_runs_out_of_memory_before_the_first_step(manager, tmp_path):
    folder = tiny.make_model(tmp_path / "wide", intermediate_size=16384)
    rows = [f"short {number},a" for number in range(200)] + [f"{number} {'x y ' * 1200},a" for number in range(8)]
    (tmp_path / "rows.csv").write_text("question,answer\n" + "\n".join(rows))
    options = ["--model", folder, "--data", tmp_path / "rows.csv", "--name", "a", "--json"]
    options += ["--gradient-accumulation", "1", "--activation-checkpointing", "off"]
    done = tuneproof(
        manager, "train", *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    )
    job = manager.get(json.loads(done.stdout)["job"])
    assert (job.state.problems[0].key, job.state.curves) == ("out_of_memory.batch", {})
    assert fix_of(job.state.problems[0]).gradient_accumulation == 8


def test_a_given_held_out_row_that_is_also_trained_on_is_not_scored(tmp_path):
    def asking(text):
        return Conversation([{"role": "user", "content": text}, {"role": "assistant", "content": "A"}])

    chat = ChatFormat(tiny.make_tokenizer(), [tiny.END])
    spec = tiny_training("m", "n")
    data = prepare(spec, [asking("One")], [asking("one!"), asking("Two")], chat, 99, tmp_path, Events(tmp_path))
    assert (len(data.train), len(data.held_out), data.held_out_rows) == (1, 1, [asking("Two")])
