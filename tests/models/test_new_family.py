"""A new model family is one file."""

import json

from tests.support import extended_package, need, tuneproof
from tests.tiny import make_model
from webui.models.family import family_of

RECORD = """
from webui.models.family import Family

FAMILIES = [Family("ministral", gguf_architecture="llama")]
"""


def test_a_family_from_one_file_is_exported_as_gguf_and_checked(manager, tmp_path):
    need("llama-server")
    model = make_model(tmp_path / "model", "ministral")
    export = ("export", model, "--format", "gguf", "--quant", "f16", "--name", "out", "--json")
    assert "ministral" in tuneproof(manager, *export).stderr
    assert not manager.recent()

    done = tuneproof(manager, *export, env=extended_package(tmp_path, {"models/families/ministral.py": RECORD}))
    assert json.loads(done.stdout)["status"] == "succeeded", done.stderr
    assert (manager.workspace.models / "out" / "model.gguf").exists()


def test_a_relative_has_the_nearest_records_layers_but_not_its_decoder_or_its_gguf_name():
    relative = family_of("qwen3_5_later")
    assert relative.has_gated_attention
    assert family_of("qwen3").has_fused_decoder
    assert not family_of("qwen3_moe").has_fused_decoder
    assert relative.gguf_architecture is None
