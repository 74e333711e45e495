"""Client code for a deployment, which runs as shown whatever the question and the system prompt hold."""

import json
import shlex

from webui.events import State


def snippets(state: State) -> dict[str, str]:
    messages = [{"role": "system", "content": state.system}] if state.system else []
    messages.append(
        {"role": "user", "content": state.example if state.example and len(state.example) < 300 else "Hello"}
    )
    body = json.dumps({"model": state.model, "messages": messages}, ensure_ascii=False)
    turns = "".join(f"        {message!r},\n" for message in messages)
    return {
        "Python": (
            "from openai import OpenAI  # pip install openai\n\n"
            f"client = OpenAI(base_url={state.url!r}, api_key='unused')\n"
            f"reply = client.chat.completions.create(\n    model={state.model!r},\n    messages=[\n{turns}    ],\n)\n"
            "print(reply.choices[0].message.content)"
        ),
        "curl": " \\\n  ".join(
            [f"curl {state.url}/chat/completions", "-H 'Content-Type: application/json'", f"-d {shlex.quote(body)}"]
        ),
    }
