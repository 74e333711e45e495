"""Load a model into an engine, and keep it there until nobody has asked it anything for a while."""

import time

from webui.core.events import Run
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.result import ServerResult
from webui.models.locate import fetch, identity_of
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.serve.running import start_engine

_MAX_IDLE_SECONDS = 15 * 60
_POLL_SECONDS = 0.5


def load_for_chat(spec: ChatSpec, run: Run) -> None:
    run.events.result(ServerResult(identity=identity_of(spec.model, run.workspace)))
    source = fetch(spec.model, run, spec.trust_remote_code)
    run.events.phase("loading")
    launch = Launch(source=source, name="chat", engine=default_engine(source).name, batches=True)
    with start_engine(launch) as engine:
        run.events.result(ServerResult(engine=launch.engine, model=launch.name, socket=engine.socket))
        run.events.phase("serving")
        while engine.health.idle_seconds < _MAX_IDLE_SECONDS:
            time.sleep(_POLL_SECONDS)
            engine.health.look()
