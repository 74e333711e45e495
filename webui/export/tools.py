"""Run another program to its end, with its output going to the log."""

import subprocess
from collections import deque

from webui import programs
from webui.crashes import last_error


class ToolFailed(Exception):
    def __init__(self, status: int, output: str) -> None:
        super().__init__(output[-2000:])
        self.cause, self.output = last_error(output) or f"status {status}", output[-8000:]


def run_tool(command: list[str]) -> None:
    environment, tail = programs.foreign_environment(command[0]), deque[str](maxlen=200)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            tail.append(line)
    if process.returncode:
        raise ToolFailed(process.returncode, "".join(tail))
