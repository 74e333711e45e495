"""Client code for a deployment, which runs as shown whatever the question and the system prompt hold."""

import json
import re
import shlex
from pathlib import Path

from webui.events import State
from webui.keys import VARIABLE


def export_snippet(format_: str, folder: str) -> str:
    if format_ == "onnx":
        return shlex.join(["python", f"{folder}/run_onnx.py", "Hello"])
    name = re.sub(r"[^a-z0-9_.-]+", "", Path(folder).name.lower()).strip(".-") or "tuned"  # Ollama takes no other
    return shlex.join(["ollama", "create", name, "--file", f"{folder}/Modelfile"]) + f"\nollama run {name}"


def snippets(state: State, needs_key: bool = False) -> dict[str, str]:
    messages = [{"role": "system", "content": state.system}] if state.system else []
    messages.append(
        {"role": "user", "content": state.example if state.example and len(state.example) < 300 else "Hello"}
    )
    body = json.dumps({"model": state.model, "messages": messages}, ensure_ascii=False)
    turns = "".join(f"        {message!r},\n" for message in messages)
    key = f"os.environ[{VARIABLE!r}]" if needs_key else "'unused'"
    headers = ["-H 'Content-Type: application/json'", *[f'-H "Authorization: Bearer ${VARIABLE}"'] * needs_key]
    return {
        "Python": (
            "import os\n\n" * needs_key + "from openai import OpenAI  # pip install openai\n\n"
            f"client = OpenAI(base_url={state.url!r}, api_key={key})\n"
            f"reply = client.chat.completions.create(\n    model={state.model!r},\n    messages=[\n{turns}    ],\n)\n"
            "print(reply.choices[0].message.content)"
        ),
        "curl": " \\\n  ".join([f"curl {state.url}/chat/completions", *headers, f"-d {shlex.quote(body)}"]),
    }
