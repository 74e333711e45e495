import subprocess
import sys

import onnxruntime
import pytest

from tests import tiny
from tests.support import SYSTEM, copy_models, run
from webui.export import to_onnx
from webui.export.config import ExportSpec
from webui.models.locate import Source


def test_the_graph_has_a_cache_and_free_sizes_passes_its_check_and_runs_from_its_snippet(manager, trained):
    """Paddle 65752: nobody writes down the inputs."""
    copy_models(trained, manager, "tuned")
    job = run(manager, ExportSpec(model="tuned", format="onnx", name="graph"))
    assert (job.state.verdict, job.state.report.precision) == ("pass", "float32"), job.log_tail(2000)
    folder = manager.workspace.models / "graph"
    inputs = {each.name: each.shape for each in onnxruntime.InferenceSession(folder / "model.onnx").get_inputs()}
    assert (inputs["input_ids"], inputs["past_key_values.1.value"]) == (["batch", "new"], ["batch", 2, "past", 16])
    said = subprocess.check_output([sys.executable, folder / "run_onnx.py", "Where is my parcel?", SYSTEM], text=True)
    assert said.startswith("Team: ") and len(said) < 20


@pytest.mark.parametrize(
    ("family", "settings"),
    [("gpt2", {}), ("gemma3_text", {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]})],
)
@pytest.mark.slow
def test_other_signatures_and_sliding_windows_export(tmp_path, family, settings):
    source = Source(base="m", weights=tiny.make_model(tmp_path / "m", family, **settings))
    to_onnx.write(source, tmp_path)
    other = to_onnx.load.load_model(
        Source(base="o", weights=tiny.make_model(tmp_path / "o", family, seed=1, **settings)), "float32"
    )
    assert to_onnx.logprob_difference(other, tmp_path / "model.onnx") > 0.1  # so the comparison that it passed can fail
