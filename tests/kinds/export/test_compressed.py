import json

import pytest

from tests.support import EN, copy_models, need, run
from webui.core.problems import ProblemError
from webui.export.config import ExportSpec


@pytest.mark.parametrize(
    ("format_", "precision", "bits"), [pytest.param("fp8", "fp8", 8, marks=pytest.mark.slow), ("int4", "4-bit", 4)]
)
def test_weights_are_calibrated_on_the_runs_own_rows_and_checked(manager, trained, format_, precision, bits):
    need("llmcompressor")
    copy_models(trained, manager, "tuned", "merged")
    (manager.workspace.jobs / "train-1").symlink_to(trained.workspace.jobs / "train-1")
    job = run(manager, ExportSpec(model="merged", format=format_, name="small"))
    assert (job.state.verdict, job.state.report.precision) == ("pass", precision), job.log_tail(3000)
    assert job.state.report.update_scale == pytest.approx(1, abs=0.05)
    config = json.loads((manager.workspace.models / "small/config.json").read_text())
    [group] = config["quantization_config"]["config_groups"].values()
    assert (group["weights"]["num_bits"], config["rope_parameters"]["rope_theta"]) == (bits, 100)
    with pytest.raises(ProblemError, match="exported or quantised"):
        manager.submit(ExportSpec(model="small", format="onnx", name="again"))


def test_without_those_rows_it_asks_for_some(manager, trained):
    need("llmcompressor")
    copy_models(trained, manager, "merged")
    assert "--data" in run(manager, ExportSpec(model="merged", format="int4", name="a")).state.problems[0].fix(EN)
