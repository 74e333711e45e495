"""Chat with the ONNX model in this folder: python run_onnx.py "A question" ["A system prompt"]

It needs only `pip install onnxruntime transformers jinja2`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

MAX_REPLY_TOKENS = 256


class Graph:
    def __init__(self, path: Path) -> None:
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._input_shapes = {node.name: node.shape for node in self._session.get_inputs()}
        self._cache_names = [name for name in self._input_shapes if name.startswith("past_key_values")]
        logits = self._session.get_outputs()[0]
        self.vocabulary = logits.shape[-1]

    def _empty_cache(self, batch_size: int) -> dict[str, Any]:
        cache: dict[str, Any] = {"attention_mask": np.zeros((batch_size, 0), np.int64)}
        for name in self._cache_names:
            _batch, heads, _length, head_size = self._input_shapes[name]
            cache[name] = np.zeros((batch_size, heads, 0, head_size), np.float32)
        return cache

    def step(self, ids: list[list[int]], cache: dict[str, Any] | None, mask: Any = None) -> tuple[Any, dict[str, Any]]:
        """Returns the logits after each new token, and the KV cache for the next step. `mask` is 0 at padding."""
        if not cache:
            cache = self._empty_cache(len(ids))
        if mask is None:
            mask = np.ones_like(ids)
        attention_mask = np.concatenate([cache["attention_mask"], mask], axis=1)
        positions = (attention_mask.cumsum(axis=1) - 1).clip(min=0)
        new_tokens = len(ids[0])
        inputs = cache | {
            "input_ids": np.array(ids),
            "attention_mask": attention_mask,
            "position_ids": positions[:, -new_tokens:],
        }
        logits, *keys_and_values = self._session.run(None, {name: inputs[name] for name in self._input_shapes})
        next_cache = dict(zip(self._cache_names, keys_and_values, strict=True))
        next_cache["attention_mask"] = attention_mask
        return logits, next_cache


def main(question: str = "Hello", system: str = "") -> None:
    from transformers import AutoTokenizer

    folder = Path(__file__).parent
    tokenizer = AutoTokenizer.from_pretrained(folder)
    graph = Graph(folder / "model.onnx")
    generation_config = json.loads((folder / "generation_config.json").read_text("utf-8"))
    stop_ids = set(generation_config["eos_token_id"])

    messages = [{"role": "user", "content": question}]
    if system:
        messages.insert(0, {"role": "system", "content": system})
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]

    cache = None
    reply = []
    for _ in range(MAX_REPLY_TOKENS):
        logits, cache = graph.step([ids], cache)
        token = int(logits[0, -1, : len(tokenizer)].argmax())  # the model's vocabulary may be padded
        reply.append(token)
        if token in stop_ids:
            break
        ids = [token]
    print(tokenizer.decode(reply, skip_special_tokens=True))


if __name__ == "__main__":
    main(*sys.argv[1:3])
