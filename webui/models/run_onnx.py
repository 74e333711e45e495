"""Chat with the ONNX model in this folder: python run_onnx.py "A question" ["A system prompt"]

It needs only `pip install onnxruntime transformers jinja2`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


class Graph:
    def __init__(self, path: Path) -> None:
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._inputs = {each.name: each.shape for each in self._session.get_inputs()}
        self.vocabulary = self._session.get_outputs()[0].shape[-1]

    def step(self, ids: list[list[int]], cache: dict[str, Any] | None, mask: Any = None) -> tuple[Any, dict[str, Any]]:
        """The logits after each new token, and the cache for the next step. `mask` is 0 at padding."""
        shapes = {name: shape for name, shape in self._inputs.items() if name.startswith("past_key_values")}
        empty = {name: np.zeros((len(ids), shape[1], 0, shape[3]), np.float32) for name, shape in shapes.items()}
        cache = cache or empty | {"attention_mask": np.zeros((len(ids), 0), np.int64)}
        seen = np.concatenate([cache["attention_mask"], np.ones_like(ids) if mask is None else mask], 1)
        positions = (seen.cumsum(1) - 1).clip(0)[:, -len(ids[0]) :]
        given = cache | {"input_ids": np.array(ids), "attention_mask": seen, "position_ids": positions}
        logits, *presents = self._session.run(None, {name: given[name] for name in self._inputs})
        return logits, dict(zip(shapes, presents, strict=True)) | {"attention_mask": seen}


def main(question: str, system: str = "") -> None:
    from transformers import AutoTokenizer

    folder = Path(__file__).parent
    tokenizer, graph = AutoTokenizer.from_pretrained(folder), Graph(folder / "model.onnx")
    stops = json.loads((folder / "generation_config.json").read_text("utf-8"))["eos_token_id"]
    turns = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": question}]
    ids, cache = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True)["input_ids"], None
    reply: list[int] = []
    while len(reply) < 256 and not {*reply[-1:]} & {*stops}:
        logits, cache = graph.step([ids], cache)
        reply += (ids := [int(logits[0, -1, : len(tokenizer)].argmax())])
    print(tokenizer.decode(reply, skip_special_tokens=True))


if __name__ == "__main__":
    main(*sys.argv[1:3] or ["Hello"])
