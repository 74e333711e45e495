"""What version 0.1 stored in workspace format 1 still opens."""

import json
import sqlite3

from tests.support import EN, copy_models, reference_file, run, settle
from webui.kinds.deploy.spec import DeploySpec
from webui.models.folder import REFERENCE
from webui.models.prompting.system_prompt import write_system
from webui.serve.gateway import routes

CARD_KEYS = ("format", "job", "base", "base_revision", "adapter", "adapter_sha256", "system", "precision", "verdict")


def test_a_stopped_training_is_listed_and_resumes_on_its_own_rows(manager, base):
    (folder := manager.workspace.jobs / "train-1").mkdir()
    spec = {"kind": "train", "model": str(base), "data": "/gone/rows.csv", "name": "old", "max_steps": 4, "seed": 42}
    chosen = {"lora_rank": 8, "lora_alpha": 16.0, "learning_rate": 0.01, "gradient_accumulation": 2, "max_length": 4096}
    chosen |= {"precision": "float32", "activation_checkpointing": "off", "eval_steps": 5, "save_steps": 5}
    refusal = {"key": "ambiguous_columns.ask", "params": {"file": "rows.csv", "columns": "a, b, c"}}
    events = [{"type": "set", "resolved": spec | chosen}, {"type": "problem", "problem": refusal}]
    turns = [[{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": "A"}] for n in range(20)]
    rows = [{"messages": each, "tools": None, "line": line} for line, each in enumerate(turns, 2)]
    for name, lines in (("spec.json", [spec]), ("events.jsonl", events), ("data.jsonl", rows)):
        (folder / name).write_text("".join(json.dumps(each) + "\n" for each in lines))
    record = {"id": "train-1", "kind": "train", "name": "old", "status": "stopped", "queued_at": 1.0}
    with sqlite3.connect(manager.workspace.root / "jobs.db") as jobs:
        jobs.execute("INSERT INTO jobs VALUES (1, 'train-1', 'train', 'stopped', NULL, ?)", [json.dumps(record)])

    assert manager.get("train-1").public(EN)["problems"][0]["message"].endswith("It has: a, b, c.")
    job = settle(manager, manager.resume("train-1"))
    assert (job.status, job.state.metrics["train_rows"], job.state.resolved["lora_rank"]) == ("succeeded", 20, 8)


def test_a_model_with_the_first_card_reference_and_route_deploys(manager, trained):
    folder = copy_models(trained, manager, "tuned", "merged")
    card, reference = (json.loads(file.read_text()) for file in (folder / "tuneproof.json", reference_file(folder)))
    del reference["spelling"], reference["system"]
    write_system(folder, None)
    (folder / "tuneproof.json").write_text(json.dumps({key: card[key] for key in CARD_KEYS}))
    (folder / REFERENCE).write_text(json.dumps(reference))
    route = {"name": "merged", "job": "deploy-9", "socket": "/gone", "confirmed": True, "created": 1}
    (manager.workspace.routes / "merged.json").write_text(json.dumps(route))
    job = run(manager, DeploySpec(model="merged"))
    assert job.state.verdict == "pass" and routes.find(manager.workspace, "merged").job == job.id
