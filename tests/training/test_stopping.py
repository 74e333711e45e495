"""Stop loses no step."""

import torch

from tests.support import run, settle, tiny_training, wait_for, weights
from webui.actions.library import checkpoint_steps


def test_stop_saves_a_checkpoint_from_which_the_same_model_is_learned(manager, base):
    settings = {"max_steps": 300, "save_steps": 300, "lora_dropout": 0.1}
    job = manager.submit(tiny_training(base, "stopped", **settings))
    wait_for(lambda: job.state.curves.get("train"))
    assert manager.stop(job.id).status == "stopped"
    [step] = checkpoint_steps(job)
    assert 0 < step < 300
    resumed = settle(manager, manager.resume(job.id))
    assert f"Resuming from checkpoint-{step}" in job.log_tail(10**6)
    whole = run(manager, tiny_training(base, "whole", **settings))
    torch.testing.assert_close(weights(resumed.state.output), weights(whole.state.output), rtol=0, atol=0)
