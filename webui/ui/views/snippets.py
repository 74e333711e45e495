"""Code to copy, for a deployment or an export. It runs as shown, whatever the question holds."""

import json
import re
import shlex
from pathlib import Path

from webui.kinds.deploy.result import DeployResult
from webui.system.keys import VARIABLE

_MAX_EXAMPLE_CHARACTERS = 300

Messages = list[dict[str, str]]


def onnx_snippet(folder: str) -> str:
    return shlex.join(["python", f"{folder}/run_onnx.py", "Hello"])


def ollama_snippet(folder: str) -> str:
    allowed_by_ollama = re.sub(r"[^a-z0-9_.-]+", "", Path(folder).name.lower())
    name = allowed_by_ollama.strip(".-") or "tuned"
    create = shlex.join(["ollama", "create", name, "--file", f"{folder}/Modelfile"])
    return f"{create}\nollama run {name}"


def key_snippet(key: str) -> str:
    return f"export {VARIABLE}={shlex.quote(key)}"


def _example_messages(endpoint: DeployResult) -> Messages:
    question = endpoint.example
    if not question or len(question) >= _MAX_EXAMPLE_CHARACTERS:
        question = "Hello"
    return [{"role": "user", "content": question}]


def _python(endpoint: DeployResult, messages: Messages, needs_key: bool) -> str:
    key = f"os.environ[{VARIABLE!r}]" if needs_key else "'unused'"
    lines = ["import os", ""] if needs_key else []
    lines += [
        "from openai import OpenAI  # pip install openai",
        "",
        f"client = OpenAI(base_url={endpoint.url!r}, api_key={key})",
        "reply = client.chat.completions.create(",
        f"    model={endpoint.model!r},",
        "    messages=[",
        *(f"        {message!r}," for message in messages),
        "    ],",
        ")",
        "print(reply.choices[0].message.content)",
    ]
    return "\n".join(lines)


def _curl(endpoint: DeployResult, messages: Messages, needs_key: bool) -> str:
    body = json.dumps({"model": endpoint.model, "messages": messages}, ensure_ascii=False)
    lines = [f"curl {endpoint.url}/chat/completions", "-H 'Content-Type: application/json'"]
    if needs_key:
        lines.append(f'-H "Authorization: Bearer ${VARIABLE}"')
    lines.append(f"-d {shlex.quote(body)}")
    return " \\\n  ".join(lines)


def snippets(endpoint: DeployResult, needs_key: bool = False) -> dict[str, str]:
    """Returns a request to the deployment in each language."""
    messages = _example_messages(endpoint)
    return {"Python": _python(endpoint, messages, needs_key), "curl": _curl(endpoint, messages, needs_key)}
