"""A new objective is one file."""

import json

import pytest

from tests.rows import SAMPLE
from tests.support import extended_package, tuneproof
from webui.core.events import read_state
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager

ROW_LOSS = 100
TOY_OBJECTIVE = f"""
from webui.data.tokenize.tokenized import SupervisedRows
from webui.training.objective import Loss, Objective


class ToyLoss(Loss):
    '''A constant for each row, so that nothing is learned.'''

    def summed(self, model, micro_batch):
        cross_entropy = self.batcher.passes.summed_loss(model, micro_batch.examples)
        return 0 * cross_entropy + {ROW_LOSS} * len(micro_batch.indices)

    def metrics(self):
        losses = self.batcher.example_losses(self.batcher.examples)
        return {{"loss": float(losses.mean()), "toy_rows": len(self.batcher)}}


OBJECTIVE = Objective(
    name="toy", order=99, learns_from="nothing", row_format=SupervisedRows(), loss=ToyLoss, learning_rate_divisor=4
)
"""


def test_an_objective_from_one_file_is_offered_and_trains_with_its_own_loss(base, tmp_path):
    manager = Manager(Workspace(tmp_path / "home"))  # the fixture would read the job when it cleans up
    env = extended_package(tmp_path, {"training/objectives/toy.py": TOY_OBJECTIVE})
    options = ["--model", base, "--data", SAMPLE, "--name", "toy", "--devices", "cpu", "--max-steps", 3, "--json"]
    done = tuneproof(manager, "train", "--objective", "toy", *options, env=env)
    assert done.stdout, done.stderr

    # This process doesn't know the objective, so it reads the job's events and not its spec.
    state = read_state(manager.workspace.jobs / json.loads(done.stdout)["job"])
    assert [loss for _, loss in state.curves["train"]] == pytest.approx([ROW_LOSS] * 3), done.stderr
    (_, loss_before), (_, loss_after) = state.curves["held_out"]
    assert loss_after == loss_before
    assert state.metrics["toy_rows"] == state.metrics["held_out_rows"]
    assert state.resolved["learning_rate"] == 2e-3 / 4
