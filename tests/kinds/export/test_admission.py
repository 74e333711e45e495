"""An export that can't work is refused before a job starts."""

import json

import pytest

from tests.families.published import FAMILIES
from webui.core.problems import ProblemError
from webui.export.config import ExportSpec


@pytest.mark.parametrize(
    ("family", "changes", "format_", "key"),
    [
        ("granite", {"num_local_experts": 8}, "gguf", "export_unsupported.gguf_experts"),
        ("phi4", {"model_type": "glm4"}, "gguf", "export_unsupported.family"),
        ("qwen3_5", {}, "onnx", "export_unsupported.recurrent"),
        ("qwen3_moe", {}, "int4", "export_unsupported.experts"),
        ("mistral3", {}, "fp8", "missing_file.exported"),
    ],
)
def test_it_is_refused_from_the_config_alone(manager, tmp_path, family, changes, format_, key):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(FAMILIES[family].config | changes))
    with pytest.raises(ProblemError) as refused:
        manager.submit(ExportSpec(model=str(folder), format=format_, name="out"))
    assert refused.value.problem.key == key
    assert not manager.recent()
