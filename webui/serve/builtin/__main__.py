import json
from pathlib import Path

from webui.children import child_main
from webui.serve.builtin.api import Builtin
from webui.serve.builtin.model import ServedModel
from webui.serve.launch import Launch
from webui.serve.server import listener


def _serve(request: str, folder: Path) -> None:
    listener(Builtin(ServedModel(Launch.model_validate(json.loads(request)["launch"]))), folder).run()


child_main(_serve)
