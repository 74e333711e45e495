"""Each family goes from a file to an endpoint, and its row in the manual says what happened."""

import pytest

from tests.families.published import FAMILIES
from tests.families.table import PAGE, training, walk
from tests.support import codes, run, slow_unless
from webui.kinds.merge.spec import MergeSpec

IN_CI = ("qwen3_5", "qwen3_moe", "gemma4", "phi4", "mistral3", "granite")


@pytest.mark.parametrize("name", [slow_unless(name in IN_CI, name) for name in FAMILIES])
def test_a_family_trains_and_its_merge_equals_its_adapter(manager, tmp_path, name):
    trained = run(manager, training(FAMILIES[name], tmp_path, max_steps=8, score="none"))
    assert trained.went_well and not {"bad_row", "experts_untrained"} & set(codes(trained)), trained.log_tail()
    merged = run(manager, MergeSpec(adapter="a", name="merged"))
    assert merged.went_well and merged.state.report.tuning_kept > 0.9, merged.log_tail()


# gpt-oss has experts, a packed checkpoint, padded batches, and reasoning.
@pytest.mark.parametrize("name", [slow_unless(name == "gpt_oss", name) for name in FAMILIES])
def test_a_family_does_what_its_row_in_the_manual_says(manager, tmp_path, name):
    assert walk(FAMILIES[name], manager, tmp_path) in PAGE.read_text().splitlines()
