"""Training in 16 bits, under real autocast and with a real loss scale."""

import pytest
import torch

from tests.support import fix_of, in_this_process, slow_unless, tiny_training
from webui.core.problems import ProblemError
from webui.forward import recurrent_trial
from webui.forward.head import Head

SHORT = {"max_steps": 20, "batch_size": 8}


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    "options",
    [
        slow_unless(not options, options)
        for options in ({}, {"quantize": "nf4"}, {"method": "dora"}, {"method": "full", "learning_rate": 2e-3})
    ],
    ids=str,
)
def test_a_training_under_autocast_learns_what_float32_does(manager, base, capsys, options, precision):
    exact = in_this_process(manager, tiny_training(base, "exact", precision="float32", **SHORT | options))
    capsys.readouterr()
    mixed = in_this_process(manager, tiny_training(base, "mixed", precision=precision, **SHORT | options))
    assert f"sliced loss, matmuls in {precision}" in capsys.readouterr().out
    (_, first_loss), *_ = exact.curves["held_out"]
    learned = first_loss - exact.metrics["eval_loss"]
    assert learned > 1 and mixed.metrics["eval_loss"] == pytest.approx(exact.metrics["eval_loss"], abs=0.1 * learned)
    assert ("skipped_steps" in mixed.metrics) == (precision == "float16")


def overflowing(monkeypatch, is_bad):
    """Makes the gradient of each step for which `is_bad(number)` infinite, and leaves its loss as it is."""
    losses = Head.losses
    steps = []

    def with_overflow(head, hidden, targets):
        if hidden.requires_grad and head._model.training:
            steps.append(None)
            if is_bad(len(steps)):
                hidden.register_hook(lambda gradient: gradient * torch.inf)
        return losses(head, hidden, targets)

    monkeypatch.setattr(Head, "losses", with_overflow)


def test_steps_that_float16_skips_are_counted_and_told(manager, base, monkeypatch):
    overflowing(monkeypatch, lambda number: number in (5, 7, 9, 11))
    state = in_this_process(manager, tiny_training(base, "a", precision="float16", **SHORT))
    [told] = [problem for problem in state.problems if problem.code == "not_finite"]
    assert told.warning and 4 <= told.params["count"] == state.metrics["skipped_steps"] < 10


@pytest.mark.parametrize(("steps", "stopped_at"), [(10, 10), (100, 17)])
def test_a_training_whose_steps_are_all_skipped_stops_with_the_cause(manager, base, monkeypatch, steps, stopped_at):
    overflowing(monkeypatch, lambda number: True)
    with pytest.raises(ProblemError, match=f"In {stopped_at} of {stopped_at} steps the gradients overflowed") as stop:
        in_this_process(manager, tiny_training(base, "a", precision="float16", max_steps=steps, batch_size=4))
    assert fix_of(stop.value.problem).precision == "float32" and not (manager.workspace.models / "a").exists()


def test_the_trial_of_the_recurrent_kernels_passes_the_rounding_of_bfloat16():
    assert 0 < recurrent_trial.kernel_error("cpu") < recurrent_trial.MAX_ERROR
