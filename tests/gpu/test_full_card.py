"""Tests that fill the card, so that no other may run beside them."""

import pytest

from tests import tiny
from tests.support import run, tiny_training

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cards")]


def test_a_batch_too_large_for_the_card_is_found_before_the_first_step(manager, tmp_path):
    folder = tiny.make_model(tmp_path / "wide", intermediate_size=2**18, num_hidden_layers=4)
    (data := tmp_path / "rows.csv").write_text(
        "question,answer\n" + "".join(f"{n} {'x y ' * 1200},a\n" for n in range(64))
    )
    job = run(
        manager,
        tiny_training(
            folder,
            "a",
            data=str(data),
            devices=None,
            batch_size=32,
            gradient_accumulation=1,
            activation_checkpointing="off",
        ),
    )
    assert (job.state.problems[0].key, job.state.curves) == ("out_of_memory.batch", {})
