"""The process that does a job's work: `python -m webui.worker JOB_FOLDER`."""

import importlib
import sys
from pathlib import Path

from webui.crashes import explain
from webui.events import Events, Run
from webui.processes import leave
from webui.specs import SPEC, ModelJob
from webui.workspace import Workspace

# Imported by name, so that a job pays only for its own libraries.
_WORKERS = {
    "train": "webui.train.worker:train",
    "merge": "webui.merge.worker:merge",
    "export": "webui.export.worker:export",
    "eval": "webui.evaluate.worker:evaluate",
    "publish": "webui.publish:publish",
    "verify": "webui.verify.worker:verify",
    "deploy": "webui.deploy:deploy",
    "chat": "webui.deploy:load_for_chat",
    "gateway": "webui.serve.gateway:serve",
}


def main(folder: Path) -> int:
    events = Events(folder)
    spec = SPEC.validate_json((folder / "spec.json").read_text("utf-8"))
    try:
        events.phase("starting")
        module, _, function = _WORKERS[spec.kind].partition(":")
        getattr(importlib.import_module(module), function)(spec, Run(Workspace(), folder, events))
    except Exception as crash:
        found = explain(crash)
        if found.code == "remote_code" and isinstance(spec, ModelJob):
            found.action = spec.changed(trust_remote_code=True)
        print(found.detail, file=sys.stderr, flush=True)
        events.problem(found)
        return 1
    return 0


if __name__ == "__main__":
    leave(main(Path(sys.argv[1])))
