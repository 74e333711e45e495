"""The process in which an engine runs. `serve/running.py` starts it."""

import json
from importlib import import_module
from pathlib import Path

from webui.serve.launch import Launch
from webui.serve.registry import engines
from webui.system.children import child_main
from webui.system.processes import importing


def _serve(request_json: str, folder: Path) -> None:
    request = json.loads(request_json)
    launch = Launch.model_validate(request["launch"])
    engines()[launch.engine].serve(launch, request["command"], folder)


def _import_builtin_engine() -> None:
    with importing():
        import_module("webui.serve.engines.builtin.api")


if __name__ == "__main__":
    child_main(_serve, _import_builtin_engine)
