"""The built-in engine: transformers behind the OpenAI API."""

from pathlib import Path

from webui.serve.engine import Engine
from webui.serve.launch import Launch
from webui.system.processes import importing


class BuiltinEngine(Engine):
    name = "builtin"
    title = "The built-in engine"
    order = 0
    formats = ("safetensors", "onnx")

    def public_command(self, launch: Launch, host: str, port: int) -> list[str]:
        return ["transformers", "serve", str(launch.source.folder), "--host", host, "--port", str(port)]

    def serve(self, launch: Launch, command: list[str], folder: Path) -> None:
        with importing():
            from webui.serve.engines.builtin import api  # only this process may import torch

        api.serve(launch, folder)


ENGINE = BuiltinEngine()
