"""A new export format is one file."""

import json

from tests.support import copy_models, extended_package, tuneproof
from webui.models.folder import read_card

TOY_FORMAT = """
import shutil

from webui.export.format import Format


def copy_in_float32(conversion):
    for file in conversion.whole_model("float32").weights.iterdir():
        shutil.copy(file, conversion.folder)


FORMAT = Format(name="toy", runtime="a test", write=copy_in_float32)
"""


def test_a_format_from_one_file_is_written_and_checked(manager, trained, tmp_path):
    copy_models(trained, manager, "tuned")
    environment = extended_package(tmp_path, {"export/formats/toy.py": TOY_FORMAT})
    done = tuneproof(manager, "export", "tuned", "--format", "toy", "--name", "out", "--json", env=environment)
    assert json.loads(done.stdout)["verdict"] == "pass", done.stderr
    assert read_card(manager.workspace.models / "out").export == "toy"
