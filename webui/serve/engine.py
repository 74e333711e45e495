"""What an engine provides. A new engine is one module in `serve/engines` that defines `ENGINE`.

Every process imports those modules, so they import nothing heavy at their top. `ProgramEngine` in `serve/external` does
most of the work for an engine that is another program with an OpenAI-compatible API.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from webui.core.problems import Problem
from webui.models.locate import Source
from webui.serve.launch import Launch
from webui.system import programs


@dataclass(frozen=True)
class Container:
    """How an engine's own image serves a model."""

    image: str
    entrypoint_words: int  # how many words of the command the image supplies itself
    compose_settings: dict[str, Any] = field(default_factory=dict)


class Engine(ABC):
    name: str  # as given to --engine
    title: str  # as written in messages
    order: int = 100  # in lists. A model's default engine is the first that takes its format.
    formats: tuple[str, ...] = ("safetensors",)
    program: str | None = None  # that must be installed
    max_requests: int = 64  # at once, unless the user says otherwise
    max_choices: int = 4  # of one request's `n`, that are generated at once
    is_fastest_on_gpu: bool = False  # so deployments on a GPU take it by default
    keeps_packed: bool = False  # it serves MXFP4, FP8 and compressed weights without unpacking them
    own_card_bytes: int = 0  # what it takes of a card beyond what the built-in engine does
    container: Container | None = None

    def is_installed(self) -> bool:
        return self.program is None or programs.find(self.program) is not None

    def require_installed(self) -> None:
        if self.program:
            programs.require(self.program)

    def model_obstacle(self, launch: Launch) -> Problem | None:
        """Returns why it can't serve this base model, though it takes the model's format."""
        return None

    def adapter_obstacle(self, source: Source) -> Problem | None:
        """Returns why it can't apply this adapter unmerged."""
        return None

    def command(self, launch: Launch) -> list[str]:
        """Returns the command that the job shows and `serve` runs. It is empty if no other program is run."""
        return []

    def public_command(self, launch: Launch, host: str, port: int) -> list[str]:
        """Returns the command that serves the model without Tuneproof."""
        return []

    @abstractmethod
    def serve(self, launch: Launch, command: list[str], folder: Path) -> None:
        """Answers the routes of `serve/server.py` on the socket in `folder`. It runs in a process of its own."""
