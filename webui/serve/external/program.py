"""The base of the engines that are another program, with an OpenAI-compatible API of its own."""

from abc import abstractmethod
from pathlib import Path

from webui.serve.engine import Engine
from webui.serve.external.upstream import Upstream
from webui.serve.launch import Launch


class ProgramEngine(Engine):
    """The program listens on `upstream.SOCKET`. A front stands before it, so that it answers as every engine does."""

    upstream: type[Upstream]

    @abstractmethod
    def command(self, launch: Launch) -> list[str]: ...

    def environment(self, launch: Launch) -> dict[str, str]:
        """Returns the variables that the program gets, unless the user has set them."""
        return {}

    def serve(self, launch: Launch, command: list[str], folder: Path) -> None:
        from webui.serve.external.process import run_program  # FastAPI is too slow to import in every process

        run_program(self.upstream, launch, command, self.environment(launch), folder)
