"""Wait for the gateway, which the queue starts beside this job, and then until the job is stopped."""

import signal
import time

from webui.core.events import Run
from webui.kinds.api.kind import ApiResult, ApiSpec
from webui.system.processes import port_answers

_POLL_SECONDS = 0.1


def hold(spec: ApiSpec, run: Run) -> None:
    assert spec.port
    while not port_answers(spec.port):
        time.sleep(_POLL_SECONDS)
    run.events.result(ApiResult(url=f"http://127.0.0.1:{spec.port}/v1"))
    run.events.phase("serving")
    signal.pause()
