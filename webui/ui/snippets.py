"""Client code for a deployment, which runs as shown whatever the question and the system prompt hold."""

import json
import re
import shlex
from pathlib import Path

from webui.kinds.deploy.result import DeployResult
from webui.system.keys import VARIABLE


def export_snippet(format_: str, folder: str) -> str:
    if format_ == "onnx":
        return shlex.join(["python", f"{folder}/run_onnx.py", "Hello"])
    name = re.sub(r"[^a-z0-9_.-]+", "", Path(folder).name.lower()).strip(".-") or "tuned"  # Ollama takes no other
    return shlex.join(["ollama", "create", name, "--file", f"{folder}/Modelfile"]) + f"\nollama run {name}"


def snippets(endpoint: DeployResult, needs_key: bool = False) -> dict[str, str]:
    messages = [{"role": "system", "content": endpoint.system}] if endpoint.system else []
    messages.append(
        {"role": "user", "content": endpoint.example if endpoint.example and len(endpoint.example) < 300 else "Hello"}
    )
    body = json.dumps({"model": endpoint.model, "messages": messages}, ensure_ascii=False)
    turns = "".join(f"        {message!r},\n" for message in messages)
    key = f"os.environ[{VARIABLE!r}]" if needs_key else "'unused'"
    headers = ["-H 'Content-Type: application/json'", *[f'-H "Authorization: Bearer ${VARIABLE}"'] * needs_key]
    return {
        "Python": (
            "import os\n\n" * needs_key + "from openai import OpenAI  # pip install openai\n\n"
            f"client = OpenAI(base_url={endpoint.url!r}, api_key={key})\n"
            f"reply = client.chat.completions.create(\n    model={endpoint.model!r},\n"
            f"    messages=[\n{turns}    ],\n)\n"
            "print(reply.choices[0].message.content)"
        ),
        "curl": " \\\n  ".join([f"curl {endpoint.url}/chat/completions", *headers, f"-d {shlex.quote(body)}"]),
    }
