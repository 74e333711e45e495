import csv
import json

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer

from tests import tiny
from tests.support import SYSTEM, copy_models, in_this_process, run, tiny_training
from webui.core.problems import ProblemError
from webui.data.dataset import SAMPLE, glance
from webui.data.options import DataOptions
from webui.data.tokenised import Tokenised
from webui.data.tokens import IGNORED, ChatFormat, Example
from webui.forward.passes import Passes
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train import objectives

PROMPTS = [[5, 6, 7], [5, 6, 8, 9], [10, 11], [5, 12, 13, 14]]
BETTER, WORSE = [[20, 21, 2], [22, 2], [23, 24, 25, 2], [26, 2]], [[20, 30, 31, 2], [32, 2], [33, 2], [34, 35, 2]]


def example(prompt, answer, is_bad=False):
    return Example(prompt + answer, [IGNORED] * len(prompt) + answer, is_bad=is_bad)


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize("name", ["dpo", "kto"])
def test_the_loss_and_its_gradients_are_trls(base, tmp_path, name, shares):
    ours, theirs, start = (AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32) for _ in range(3))
    if name == "dpo":
        rows = [example(prompt, each) for prompt, *pair in zip(PROMPTS, BETTER, WORSE, strict=True) for each in pair]
        data = {"prompt_ids": PROMPTS, "chosen_ids": BETTER, "rejected_ids": WORSE}
    else:
        rows = [example(*each, at == 1) for at, each in enumerate(zip(PROMPTS, BETTER, strict=True))]
        data = {"prompt_ids": PROMPTS, "completion_ids": BETTER, "KL_completion_ids": BETTER[-1:] + BETTER[:-1]}
        data["label"] = [True, False, True, True]
    passes = Passes(ours, most_tokens=12)
    assert not shares or passes.share_if_exact(rows, 10) is None
    (objective := objectives.make(name, passes, rows, 0.3)).note_start()
    for model in (ours, theirs):  # towards the end token, so that KTO's baseline is above zero
        model.model.norm.weight.data *= 0.5
    [parts] = objective.step(range(4))
    (loss := sum(part.loss(ours) for part in parts)).backward()

    trainer_class, config = (DPOTrainer, DPOConfig) if name == "dpo" else (KTOTrainer, KTOConfig)
    settings = config(tmp_path, beta=0.3, use_cpu=True, bf16=False, report_to="none", per_device_train_batch_size=4)
    texts = {"prompt": ["a"] * 4} | (
        {"chosen": ["b"] * 4, "rejected": ["c"] * 4}
        if name == "dpo"
        else {"completion": ["b"] * 4, "label": data["label"]}
    )
    trainer = trainer_class(
        theirs, start, settings, train_dataset=Dataset.from_dict(texts), processing_class=tiny.make_tokenizer()
    )
    (wanted := trainer.compute_loss(theirs, trainer.data_collator(list(Dataset.from_dict(data))))).backward()
    assert len(parts) > 1 and (name == "dpo" or objective._baseline > 0)
    torch.testing.assert_close(loss, wanted)
    torch.testing.assert_close(
        *([each.grad for each in model.parameters()] for model in (ours, theirs)), atol=1e-5, rtol=1e-4
    )


@pytest.fixture
def pairs(tmp_path):
    rows = [
        {"prompt": question, "chosen": answer, "rejected": "Team: nobody"}
        for question, answer in list(csv.reader(SAMPLE.open()))[1:]
    ]
    (path := tmp_path / "pairs.json").write_text(json.dumps(rows))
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
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    chat = ChatFormat(tiny.make_tokenizer(), [tiny.END])
    made = Tokenised(chat, 99, "", "kto").add(glance(DataOptions(data=str(path))).rows[0])
    found = [(chat.reply_text([], [each for each in one.labels if each != IGNORED]), one.is_bad) for one in made]
    assert found == (marks or [("yes", False), ("no", True)])
    assert all(one.ids[: len(chat.prompt_ids(ASKED))] == chat.prompt_ids(ASKED) for one in made)
