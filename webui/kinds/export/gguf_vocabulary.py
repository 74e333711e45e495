"""A tokenizer as GGUF holds it. It is taken from the tokenizer that training used, not from the files beside it."""

import json
import re
from typing import Any

import gguf

from webui.core.problems import error
from webui.data.tokens import ChatFormat

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp has its splitting rules built in, and a file can only name one.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + _SPACES,): "llama-bpe",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + _SPACES,): "qwen2",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + _SPACES,): "qwen35",
}
_TEKKEN_LETTERS = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_PARSED = re.compile(r"tool_call|tool_response|channel|think|<\|\"\|>")  # llama-server reads these in a reply


def _splitter(description: dict[str, Any]) -> str:
    first = description.get("pre_tokenizer") or {}
    steps = [each for each in first.get("pretokenizers", [first]) if each.get("use_regex", True)]
    rules = tuple(each.get("pattern", {}).get("Regex") or each.get("type", "") for each in steps)
    if len(rules) == 1 and _TEKKEN_LETTERS in rules[0] and "'s" not in rules[0] and r"\p{N}{1,3}" not in rules[0]:
        return "tekken"
    if rules not in _SPLITTERS:
        raise error("export_unsupported.tokenizer", kind=" + ".join(rules)[:200] or "-")
    return _SPLITTERS[rules]


def _kind(token: str, added: Any, has_bytes: bool) -> gguf.TokenType:
    if has_bytes and re.fullmatch(r"<0x[0-9A-F]{2}>", token):
        return gguf.TokenType.BYTE
    if added is None:
        return gguf.TokenType.NORMAL
    return gguf.TokenType.CONTROL if added.special and not _PARSED.search(token) else gguf.TokenType.USER_DEFINED


def adds_bos(chat: ChatFormat) -> bool:
    return chat.prompt_ids([{"role": "user", "content": "Hi"}])[0] == chat.tokenizer.bos_token_id


def add_vocabulary(writer: gguf.GGUFWriter, chat: ChatFormat, rows: int, architecture: str) -> None:
    tokenizer = chat.tokenizer
    backend = getattr(tokenizer, "backend_tokenizer", None)
    description = json.loads(backend.to_str()) if backend else {"model": {"type": type(tokenizer).__name__}}
    model, added = description["model"], tokenizer.added_tokens_decoder
    if model["type"] != "BPE":
        raise error("export_unsupported.tokenizer", kind=model["type"])
    has_bytes, known = bool(model.get("byte_fallback")), {id_: token for token, id_ in tokenizer.get_vocab().items()}
    tokens = [known.get(id_, f"[PAD{id_}]") for id_ in range(rows)]
    kinds = [
        _kind(known[id_], added.get(id_), has_bytes) if id_ in known else gguf.TokenType.UNUSED for id_ in range(rows)
    ]
    merges = [each.split(" ") if isinstance(each, str) else each for each in model["merges"]]
    writer.add_token_list([each.replace("▁", " ") if id_ in added else each for id_, each in enumerate(tokens)])
    writer.add_token_types(kinds)
    if has_bytes:
        writer.add_tokenizer_model("gemma4" if architecture == "gemma4" else "llama")
        # SentencePiece joins the pair whose result scores best, which is the earliest merge.
        ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
        writer.add_token_scores([-float(ranks.get(each, len(merges))) for each in tokens])
        after_control = chat.encode(known[chat.end_of_turn] + "a")[1]
        writer.add_add_space_prefix(known[after_control].startswith("▁"))
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitter(description))
    if not has_bytes or architecture == "gemma4":
        writer.add_token_merges([" ".join(each) for each in merges])

    # The template writes the end-of-text token by name, so that keeps its place. Two more can end a reply.
    end_of_text = chat.end_of_turn if tokenizer.eos_token_id is None else tokenizer.eos_token_id
    writer.add_eos_token_id(end_of_text)
    writer.add_eot_token_id(chat.end_of_turn)
    for id_ in [each for each in chat.stop_ids if each not in (end_of_text, chat.end_of_turn)][-1:]:
        writer.add_eom_token_id(id_)
    writer.add_bos_token_id(end_of_text if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    writer.add_add_bos_token(adds_bos(chat))
    writer.add_add_eos_token(False)
    template = tokenizer.chat_template
    writer.add_chat_template(template["default"] if isinstance(template, dict) else template)
