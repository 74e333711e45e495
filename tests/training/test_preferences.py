import csv
import json
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer

from tests import tiny
from tests.rows import SAMPLE
from tests.support import SYSTEM, copy_models, in_this_process, run, tiny_training
from webui.core.events import Events, read_state
from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Example
from webui.data.tokenize.tokenized import Tokenized
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.kinds.merge.spec import MergeSpec
from webui.training.batching import Batcher
from webui.training.objective import objectives

PROMPTS = [[5, 6, 7], [5, 6, 8, 9], [10, 11], [5, 12, 13, 14]]
BETTER = [[20, 21, 2], [22, 2], [23, 24, 25, 2], [26, 2]]
WORSE = [[20, 30, 31, 2], [32, 2], [33, 2], [34, 35, 2]]


def example(prompt, answer, is_bad=False):
    return Example(prompt + answer, [IGNORED] * len(prompt) + answer, is_bad=is_bad)


def dpo_case():
    """Returns the same rows as our examples, as TRL's tokens, and as the text that TRL's trainer wants to be given."""
    examples = []
    for prompt, better, worse in zip(PROMPTS, BETTER, WORSE, strict=True):
        examples += [example(prompt, better), example(prompt, worse)]
    tokens = {"prompt_ids": PROMPTS, "chosen_ids": BETTER, "rejected_ids": WORSE}
    return examples, tokens, {"prompt": ["a"] * 4, "chosen": ["b"] * 4, "rejected": ["c"] * 4}


def kto_case():
    labels = [True, False, True, True]
    rows = zip(PROMPTS, BETTER, labels, strict=True)
    examples = [example(prompt, answer, is_bad=not is_good) for prompt, answer, is_good in rows]
    mismatched = BETTER[-1:] + BETTER[:-1]
    tokens = {"prompt_ids": PROMPTS, "completion_ids": BETTER, "KL_completion_ids": mismatched, "label": labels}
    return examples, tokens, {"prompt": ["a"] * 4, "completion": ["b"] * 4, "label": labels}


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize(
    ("name", "case", "trainer_class", "config_class"),
    [("dpo", dpo_case, DPOTrainer, DPOConfig), ("kto", kto_case, KTOTrainer, KTOConfig)],
    ids=["dpo", "kto"],
)
def test_the_loss_and_its_gradients_are_trls(base, tmp_path, name, case, trainer_class, config_class, shares):
    ours, theirs, start = (AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32) for _ in range(3))
    examples, tokens, texts = case()
    passes = Passes(ours)
    passes.micro_batching = MicroBatching(max_tokens=12)
    if shares:
        assert proving.use_tree_if_exact(passes, examples, 10) is None
    objective = objectives()[name]
    setup = SimpleNamespace(plan=SimpleNamespace(beta=0.3), run=SimpleNamespace(events=Events(tmp_path)))
    loss = objective.loss(Batcher(passes, examples, objective.examples_per_row), setup)
    loss.before_training()
    state = read_state(tmp_path)
    assert (state.phase, state.total) == ("scoring_start", len(examples))
    for model in (ours, theirs):  # towards the end token, so that KTO's baseline is above zero
        model.model.norm.weight.data *= 0.5
    micro_batch_losses = loss.step_losses(ours, range(4))
    our_loss = sum(micro_batch_loss() for micro_batch_loss in micro_batch_losses)
    our_loss.backward()
    assert len(micro_batch_losses) > 1
    if name == "kto":
        assert loss.step_baseline > 0

    config = config_class(tmp_path, beta=0.3, use_cpu=True, bf16=False, report_to="none", per_device_train_batch_size=4)
    trainer = trainer_class(
        theirs, start, config, train_dataset=Dataset.from_dict(texts), processing_class=tiny.make_tokenizer()
    )
    their_loss = trainer.compute_loss(theirs, trainer.data_collator(list(Dataset.from_dict(tokens))))
    their_loss.backward()
    torch.testing.assert_close(our_loss, their_loss)
    torch.testing.assert_close(gradients(ours), gradients(theirs), atol=1e-5, rtol=1e-4)


@pytest.fixture
def pairs(tmp_path):
    rows = [
        {"prompt": question, "chosen": answer, "rejected": "Team: nobody"}
        for question, answer in list(csv.reader(SAMPLE.open()))[1:]
    ]
    path = tmp_path / "pairs.json"
    path.write_text(json.dumps(rows))
    return str(path)


@pytest.mark.parametrize("name", ["dpo", "kto"])
def test_preferences_from_an_earlier_adapter_raise_the_margin_and_merge(manager, trained, pairs, name):
    copy_models(trained, manager, "tuned")
    state = in_this_process(
        manager,
        tiny_training("tuned", "a", objective=name, data=pairs, system=SYSTEM, max_steps=12, learning_rate=1e-3),
    )
    assert state.curves["held_out"][0][1] == pytest.approx({"dpo": 0.6931, "kto": 0.5}[name], abs=1e-3)
    assert state.metrics["preference_margin"] > 0.1 and state.metrics["eval_loss"] < state.curves["held_out"][0][1]
    assert run(manager, MergeSpec(adapter="a", name="m", dtype="float32")).state.verdict == "pass"


@pytest.mark.parametrize(("name", "said"), [("dpo", "is no preference"), ("kto", "only one kind")])
def test_data_without_preferences_is_refused(manager, base, name, said):
    with pytest.raises(ProblemError, match=said):
        in_this_process(manager, tiny_training(base, "a", objective=name))


ASKED = [{"role": "user", "content": "Q"}]


@pytest.mark.parametrize(
    ("row", "marks"),
    [
        (
            {
                "prompt": ASKED,
                "chosen": [{"role": "assistant", "content": "yes"}],
                "rejected": [{"role": "assistant", "content": "no"}],
            },
            None,
        ),
        (
            {
                "chosen": [*ASKED, {"role": "assistant", "content": "yes"}],
                "rejected": [*ASKED, {"role": "assistant", "content": "no"}],
            },
            None,
        ),
        (
            {
                "conversations": [{"from": "human", "value": "Q"}],
                "chosen": {"from": "gpt", "value": "yes"},
                "rejected": {"from": "gpt", "value": "no"},
            },
            None,
        ),
        ({"query": "Q", "response": "yes", "rejected_response": "no"}, None),
        ({"prompt": "Q", "completion": "no", "label": False}, [("no", True)]),
        ({"messages": [*ASKED, {"role": "assistant", "content": "yes"}], "kto_tag": "true"}, [("yes", False)]),
    ],
)
def test_each_layout_of_preferences_is_read(tmp_path, row, marks):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps(row))
    chat = ChatFormat(tiny.make_tokenizer(), [tiny.END])
    made = Tokenized(chat, 99, "", objectives()["kto"].row_format).add(
        read_beginning(DataOptions(data=str(path))).rows[0]
    )
    found = [(chat.reply_text([], [label for label in one.labels if label != IGNORED]), one.is_bad) for one in made]
    assert found == (marks or [("yes", False), ("no", True)])
    assert all(one.ids[: len(chat.prompt_ids(ASKED))] == chat.prompt_ids(ASKED) for one in made)
