"""The built-in engine: transformers behind the OpenAI API."""

from pathlib import Path

from webui.serve.engine import Engine
from webui.serve.launch import Launch


class BuiltinEngine(Engine):
    name = "builtin"
    title = "The built-in engine"
    order = 0
    formats = ("safetensors", "onnx")
    libraries = ("webui.serve.engines.builtin.api", "bitsandbytes")  # PEFT imports the second with any adapter

    def serve(self, launch: Launch, command: list[str], folder: Path) -> None:
        from webui.serve.engines.builtin import api  # only this process may import torch

        api.serve(launch, folder)


ENGINE = BuiltinEngine()
