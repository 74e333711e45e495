"""Record a workspace and the public interface of a released commit, for the tests beside this file.

It runs in a checkout of that commit, and so uses that commit's own modules:

    cd CHECKOUT && PYTHONPATH=. python PATH/TO/record_release.py COMMIT
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

import typer.main

from tests import support, tiny
from webui.cli.app import app
from webui.core.i18n import catalogue
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.merge.spec import MergeSpec
from webui.system.keys import Keys

ROOT = Path("/tmp/tuneproof-release")  # the tests replace this path wherever it was stored
TRAINING = {"lora_rank": 2, "lora_targets": "q_proj,down_proj", "keep_checkpoints": 2}
LONG_TRAINING = TRAINING | {"max_steps": 80, "save_steps": 20, "learning_rate": 1e-3}


def flags_by_command(group, prefix=""):
    commands = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            commands |= flags_by_command(command, f"{prefix}{name} ")
        else:
            commands[prefix + name] = {param.opts[0]: param.metavar for param in command.params}
    return commands


def fill(manager, base, data):
    """Returns what the tests can't read from the workspace itself."""
    for spec in (
        support.tiny_training(base, "tuned", data=data, system=support.SYSTEM, **TRAINING),
        MergeSpec(adapter="tuned", name="merged"),
    ):
        assert support.run(manager, spec).went_well
    assert support.run(manager, EvalSpec(model="tuned")).went_well

    job = manager.submit(support.tiny_training(base, "stopped", data=data, **LONG_TRAINING))
    support.wait_for(lambda: (job.folder / "checkpoints/checkpoint-20/trainer_state.json").exists())
    assert manager.stop(job.id).status == "stopped" and not (manager.workspace.models / "stopped").exists()

    with patch.object(manager, "_start_supervisor"):  # as when the machine goes down before the job's turn
        jobs = json.loads(support.tuneproof(manager, "jobs", "--json").stdout)
        manager.submit(MergeSpec(adapter="tuned", name="queued"))
    return {"key": Keys(manager.workspace).add("program"), "jobs": jobs}


def main(name):
    ROOT.mkdir()
    base = tiny.make_model(ROOT / "base")
    data = str(shutil.copy(support.SAMPLE, ROOT / "rows.csv"))
    with support.managed(ROOT / "other") as other:
        whole = support.in_this_process(other, support.tiny_training(base, "whole", data=data, **LONG_TRAINING))
    shutil.rmtree(ROOT / "other")
    facts = fill(Manager(Workspace(ROOT / "workspace")), base, data)
    for log in ROOT.rglob("log.txt"):
        log.write_text("")  # libraries write their own paths there

    facts["uninterrupted_loss"] = whole.metrics["eval_loss"]
    facts["commands"] = flags_by_command(typer.main.get_command(app))
    facts["problems"] = sorted({key.rsplit(".", 1)[0] for key in catalogue("en") if key.startswith("problems.")})
    here = Path(__file__).parent
    (here / f"{name}.json").write_text(json.dumps(facts, indent=1, ensure_ascii=False) + "\n")
    with tarfile.open(here / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(ROOT, ".")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(sys.argv[1])
