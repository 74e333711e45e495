"""The process that does a job's work: `python -m webui.worker JOB_FOLDER`."""

import pkgutil
import sys
from pathlib import Path

from webui.core.events import Events, Run
from webui.core.spec import ModelJob
from webui.core.workspace import Workspace
from webui.jobs.migrations import upgrade_job_folder
from webui.kinds.registry import KINDS, read_spec
from webui.serve.launch import ENGINE_PROCESS
from webui.system.children import started_early
from webui.system.crashes import explain
from webui.system.processes import exit_now, importing


def main(folder: Path) -> int:
    events = Events(folder)
    spec = read_spec(folder)
    try:
        events.phase("starting")
        upgrade_job_folder(folder)
        kind = KINDS[spec.kind]
        assert kind.worker
        with started_early(ENGINE_PROCESS, kind.early_engines(spec)):
            with importing():
                work = pkgutil.resolve_name(kind.worker)
            work(spec, Run(Workspace(), folder, events))
    except Exception as crash:
        cause = explain(crash)
        if cause.code == "remote_code" and isinstance(spec, ModelJob):
            cause = cause.with_action(spec.changed(trust_remote_code=True))
        print(cause.detail, file=sys.stderr, flush=True)
        events.problem(cause)
        return 1
    return 0


if __name__ == "__main__":
    exit_now(main(Path(sys.argv[1])))
