"""The process that does a job's work: `python -m webui.worker JOB_FOLDER [GO_FILE]`.

With a second argument it was started early. It then imports its libraries, and waits for that file.
"""

import os
import pkgutil
import sys
import time
from pathlib import Path

from webui.core.events import Events, Run
from webui.core.spec import ModelJob
from webui.core.workspace import Workspace, read_json
from webui.jobs.migrations import upgrade_job_folder
from webui.kinds.registry import KINDS, read_spec
from webui.serve.head_start import head_start
from webui.system.crashes import explain
from webui.system.processes import exit_now, importing

_POLL_SECONDS = 0.02


def _wait_for_turn(go_file: Path) -> None:
    while go_file.parent.exists() and not go_file.exists():
        time.sleep(_POLL_SECONDS)
    if not go_file.exists():
        raise SystemExit(1)
    os.environ.update(read_json(go_file))


def main(folder: Path, go_file: Path | None = None) -> int:
    events = Events(folder)
    spec = read_spec(folder)
    try:
        if go_file is None:
            events.phase("starting")
        upgrade_job_folder(folder)
        kind = KINDS[spec.kind]
        with head_start(kind.checking_engine(spec)):
            with importing():
                work = pkgutil.resolve_name(kind.worker)
            if go_file:
                _wait_for_turn(go_file)
                events.phase("starting")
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
    exit_now(main(*map(Path, sys.argv[1:])))
