"""Each family goes from a file to an endpoint, and its row in the manual says what happened."""

import pytest

from tests.families.published import FAMILIES
from tests.families.table import PAGE, walk

# Between them: experts, a packed checkpoint, padded batches, and a prompt that opens the reasoning.
IN_CI = ("gpt_oss", "qwen3_moe")


@pytest.mark.parametrize(
    "name", [name if name in IN_CI else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES]
)
def test_a_family_does_what_its_row_in_the_manual_says(manager, tmp_path, name):
    assert walk(FAMILIES[name], manager, tmp_path) in PAGE.read_text().splitlines()
