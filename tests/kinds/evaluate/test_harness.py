"""Public benchmarks: the harness gives the same figures through our API as on its own."""

import json
from importlib.util import find_spec

import pytest
import yaml

from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, copy_models, run, unavailable
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.kinds.evaluate.spec import EvalSpec

PROMPT = f"<|start|>system\n{SYSTEM}<|end|>\n<|start|>user\n{{{{question}}}}<|end|>\n<|start|>assistant\nTeam:"
TASKS = {
    "choosing": {"output_type": "multiple_choice", "doc_to_choice": "teams", "doc_to_target": "number"},
    "continuing": {"output_type": "loglikelihood", "doc_to_target": " {{team}}"},
    "writing": {
        "output_type": "generate_until",
        "doc_to_target": " {{team}}",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 8},
    },
    "cutting": {  # its prompt is longer than the context, and its reply may have one token
        "output_type": "generate_until",
        "description": "Sort it. " * 3000,
        "doc_to_target": " {{team}}",
        "generation_kwargs": {"until": ["\n"], "max_new_tokens": 1},
    },
    "reading": {"output_type": "loglikelihood_rolling", "doc_to_target": "question"},
}


@pytest.fixture
def task_folder(tmp_path, monkeypatch):
    if find_spec("lm_eval") is None:
        unavailable("lm-evaluation-harness is not installed")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    pairs = [
        (row.messages[0]["content"], row.messages[1]["content"].split()[-1])
        for row in read_beginning(DataOptions(data=str(SAMPLE))).rows
    ]
    teams = sorted({team for _, team in pairs})
    documents = [
        {"question": question, "team": team, "teams": teams, "number": teams.index(team)} for question, team in pairs
    ]
    file = tmp_path / "documents.json"
    file.write_text(json.dumps(documents[::3]))
    dataset = {"data_files": {"test": str(file)}, "cache_dir": str(tmp_path / "cache")}
    shared = {"dataset_path": "json", "dataset_kwargs": dataset, "test_split": "test", "doc_to_text": PROMPT}
    for name, settings in TASKS.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump({"task": name} | shared | settings))
    return tmp_path


def test_each_type_of_task_scores_as_in_the_harness_itself_and_beside_the_base(manager, trained, task_folder):
    import lm_eval
    from lm_eval.tasks import TaskManager

    folder = copy_models(trained, manager, "merged")
    job = run(manager, EvalSpec(model="merged", tasks=",".join(TASKS), task_folder=str(task_folder)))
    assert job.status == "succeeded", job.log_tail()
    tasks = TaskManager(include_path=task_folder, include_defaults=False)
    arguments = {"pretrained": str(folder), "dtype": "float32"}
    own = lm_eval.simple_evaluate("hf", arguments, list(TASKS), device="cpu", task_manager=tasks, bootstrap_iters=0)

    metrics = job.state.metrics
    assert {benchmark.task for benchmark in job.result.benchmarks} == TASKS.keys()
    for benchmark in job.result.benchmarks:
        wanted = own["results"][benchmark.task][f"{benchmark.metric},none"]
        assert metrics[f"{benchmark.task}/{benchmark.metric}"] == pytest.approx(wanted, rel=1e-3)
    for name in ("choosing/acc", "continuing/acc", "writing/exact_match"):
        assert metrics[name] > max(0.5, metrics[f"base_{name}"])


@pytest.mark.slow
def test_an_unknown_task_is_refused_with_similar_names(manager, base, task_folder):
    job = run(manager, EvalSpec(model=str(base), tasks="gsm8"))
    assert job.status == "failed" and "gsm8k" in job.state.problems[0].message(EN)
