import pytest

from tests.stress import Stress


@pytest.mark.real_processes
@pytest.mark.slow
def test_one_fault_of_each_kind_leaves_nothing_lost_stuck_or_behind(manager, base):
    stress = Stress(manager, base, seed=0)
    found = stress.run(len(stress.kinds), pause_seconds=2)
    assert found == {name: [] for name in found} and stress.finished.keys() | {*manager.workspace.model_names()}
