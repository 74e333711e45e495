"""Ollama's Modelfile, and a private Ollama to try it in. Ollama has a template language of its own."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from webui.core.problems import error
from webui.data.tokens import ChatFormat
from webui.kinds.export.gguf_vocabulary import adds_bos
from webui.models.folder import GGUF, MODELFILE
from webui.serve.client import Client
from webui.system import programs
from webui.system.children import ended_with
from webui.system.processes import port_answers

_SAMPLING_NOTE = "# Ollama's /v1 sets temperature and top_p to 1 where a request has none. Send those below with each."
_MARK = "Zq7mark"
_MOST_CONTEXT = 8192  # Ollama takes the cache for all of it at once


def _literal(text: str) -> str:
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}" if text else ""


def _between(chat: ChatFormat, *roles: str) -> list[str]:
    """What the template writes around these messages, when it asks for a reply."""
    text = chat.render([{"role": role, "content": _MARK} for role in roles], reply=True)
    pieces = text.removeprefix(chat.tokenizer.bos_token if adds_bos(chat) else "").split(_MARK)  # Ollama adds that
    if len(pieces) != len(roles) + 1:
        raise TemplateError("a message is left out")
    return pieces


def go_template(chat: ChatFormat) -> str:
    """The model's own template for plain conversations, learned from what it writes."""
    opening, before_answer, before_question, closing = map(_literal, _between(chat, "user", "assistant", "user"))
    try:
        before_system, after_system = map(_literal, _between(chat, "system", "user")[:2])
    except TemplateError:  # it has no place for one, so it leads the first question
        before_system, after_system = opening, _literal("\n\n")
    return (
        "{{ if .System }}" + before_system + "{{ .System }}" + after_system + "{{ else }}" + opening + "{{ end }}"
        '{{ $begun := false }}{{ range .Messages }}{{ if eq .Role "user" }}{{ if $begun }}'
        + before_question
        + "{{ end }}"
        '{{ .Content }}{{ $begun = true }}{{ else if eq .Role "assistant" }}' + before_answer + "{{ .Content }}"
        "{{ end }}{{ end }}" + closing
    )


def modelfile(chat: ChatFormat, sampling: dict[str, Any], context: int) -> str:
    """It has no SYSTEM: as on every other engine, a client sends the system prompt itself."""
    settings = {name.replace("repetition", "repeat"): value for name, value in sampling.items()}
    lines = [_SAMPLING_NOTE, f"FROM ./{GGUF}", f'TEMPLATE """{go_template(chat)}"""']
    lines += [f'PARAMETER stop "{chat.tokenizer.decode([id_])}"' for id_ in chat.stop_ids]
    lines += [
        f"PARAMETER {name} {value}" for name, value in (settings | {"num_ctx": min(context, _MOST_CONTEXT)}).items()
    ]
    return "\n".join(lines) + "\n"


@contextmanager
def private_ollama(folder: Path, scratch: Path) -> Iterator[Client]:
    """With the folder's Modelfile loaded. It has its own port and store, so the user's Ollama is left alone."""
    program = programs.require("ollama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=scratch) as home:
        own = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        environment = programs.foreign_environment(program) | own | {"NO_PROXY": "127.0.0.1"}
        with (
            (scratch / "ollama.log").open("wb") as log,
            ended_with(
                subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log, process_group=0)
            ) as server,
        ):
            while not port_answers(port) and server.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(0.5)
            command = [program, "create", "candidate", "--file", MODELFILE]
            made = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
            )
            if made.returncode:
                raise error(
                    "engine_failed.any", engine="Ollama", cause=made.stderr.rpartition("Error: ")[2].strip()[-300:]
                )
            with Client(url=f"http://127.0.0.1:{port}/v1", model="candidate") as client:
                yield client
