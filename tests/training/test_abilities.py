"""What the preview says that a base can do."""

import pytest

from tests.families.build import build
from tests.families.published import FAMILIES
from tests.rows import SAMPLE
from tests.support import EN
from webui.training.config import PreviewOptions
from webui.training.rows.preview import preview


@pytest.mark.parametrize(
    ("family", "lacks"),
    [("qwen3", {"images"}), ("qwen3_5", {"prefix_tree", "fused"}), ("gemma3", {"tools", "fused"})],
)
def test_the_preview_names_what_a_base_lacks(tmp_path, family, lacks):
    previewed = preview(PreviewOptions(model=str(build(FAMILIES[family], tmp_path / "base")), data=str(SAMPLE)))
    assert {name for name, has in previewed.abilities.items() if not has} == lacks
    supported, unsupported = previewed.about_base(EN).split("It does not support")
    assert "Ollama" in supported and "vLLM" in supported and "vLLM" not in unsupported
