import json
from pathlib import Path

import uvicorn

from webui.children import child_main
from webui.models.locate import Source
from webui.serve.builtin.api import engine_app
from webui.serve.builtin.model import ServedModel
from webui.serve.engine import SOCKET


def _serve(request: str, folder: Path) -> None:
    asked = json.loads(request)
    app = engine_app(ServedModel(Source.model_validate(asked["source"])), asked["name"])
    uvicorn.run(app, uds=str(folder / SOCKET), log_level="warning", timeout_graceful_shutdown=2)


child_main(_serve)
