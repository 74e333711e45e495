"""The search for the smallest GGUF file that scores as well as the unquantized one."""

import pytest

from tests.rows import SAMPLE
from tests.support import EN, copy_models, need, run
from webui.export.config import ExportSpec
from webui.export.smallest import LADDER, compare_scores
from webui.models.folder import GGUF, read_card
from webui.ui.templating import templates


@pytest.fixture
def export(manager, trained):
    need("llama-server", "llama-quantize", "llama-imatrix")
    copy_models(trained, manager, "tuned", "merged")
    return lambda data: run(manager, ExportSpec(model="merged", name="s", format="gguf", quant="smallest", data=data))


@pytest.mark.slow
def test_the_smallest_file_that_scores_as_well_is_kept_checked_and_plotted(manager, export):
    job = export(str(SAMPLE))
    assert job.went_well, job.log_tail()
    result = job.result
    assert [trial.quant for trial in result.trials] == ["f16", *LADDER][: len(result.trials)]
    assert all(trial.outcome == "as_good" for trial in result.trials[:-1])
    assert result.trials[-1].outcome != "as_good" or result.trials[-1].quant == LADDER[-1]
    best = min((trial for trial in result.trials if trial.outcome == "as_good"), key=lambda trial: trial.bytes)
    assert best.bytes < result.trials[0].bytes and best.score.value > 0.5

    folder = manager.workspace.models / "s"
    assert [file.name for file in folder.rglob("*.gguf")] == [GGUF]
    assert (read_card(folder).export, (folder / GGUF).stat().st_size) == (best.quant, best.bytes)
    assert "importance matrix entries" in (job.folder / "log.txt").read_text()
    assert f"  {best.quant.upper()}: " in "\n".join(result.summary(job.state, EN))
    panel = templates("zh").get_template("export/panel.html").render(result=result)
    assert panel.count('class="tp-point') == len(result.trials) and panel.count("已保留") == 1


def test_too_few_rows_to_score_on_are_refused_before_anything_is_converted(manager, export):
    job = export(None)
    assert (job.status, job.state.problems[0].key) == ("failed", "invalid_option.few_to_score")
    assert not (manager.workspace.models / "s").exists()


@pytest.mark.parametrize(
    ("rows", "lost", "gained", "outcome"),
    [
        (300, 4, 2, "as_good"),
        (300, 12, 0, "worse"),
        (30, 4, 0, "unproved"),
        (30, 1, 0, "as_good"),
        (300, 0, 30, "as_good"),
    ],
)
def test_a_loss_counts_if_it_is_beyond_noise_or_large(rows, lost, gained, outcome):
    unchanged = [1.0] * (rows - lost - gained)
    full = [1.0] * lost + [0.0] * gained + unchanged
    assert compare_scores([0.0] * lost + [1.0] * gained + unchanged, full) == outcome
