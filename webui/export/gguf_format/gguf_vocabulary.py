"""A tokenizer as GGUF holds it. It is taken from the tokenizer that training used, not from the files beside it."""

import json
import re
from typing import Any

import gguf

from webui.core.problems import error
from webui.data.tokenize.chat_format import ChatFormat

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp has its pre-tokenizers built in, and a file can only name one. These are their names, by their steps.
_PRE_TOKENIZERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + _SPACES,): "llama-bpe",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + _SPACES,): "qwen2",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + _SPACES,): "qwen35",
}
_TEKKEN_LETTERS = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
# llama-server parses these tokens in a reply, so they must not be control tokens, which it hides.
_PARSED_BY_SERVER = re.compile(r"tool_call|tool_response|channel|think|<\|\"\|>")
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
_SPACE_MARK = "▁"  # how SentencePiece writes a space


def pre_tokenizer_name(description: dict[str, Any]) -> str:
    """Returns llama.cpp's name for the pre-tokenizer in the content of a tokenizer.json."""
    pre_tokenizer = description.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    rules = tuple(_splitting_rule(step) for step in steps if step.get("use_regex", True))
    if len(rules) == 1 and _is_tekken(rules[0]):
        return "tekken"
    if len(rules) == 1 and all(part in rules[0] for part in (_TEKKEN_LETTERS, _CONTRACTIONS, r"\p{N}{1,3}")):
        return "gpt-4o"
    if rules not in _PRE_TOKENIZERS:
        raise error("export_unsupported.tokenizer", kind=" + ".join(rules)[:200] or "-")
    name = _PRE_TOKENIZERS[rules]
    # With Llama's name, llama.cpp takes a whole word that is a token as that token. The other has the same rule.
    return "dbrx" if name == "llama-bpe" and not description["model"].get("ignore_merges") else name


def _splitting_rule(step: dict[str, Any]) -> str:
    return step.get("pattern", {}).get("Regex") or step.get("type", "")


def _is_tekken(rule: str) -> bool:
    """Tells Mistral's rule from others with the same letters, which split off contractions or group digits."""
    return _TEKKEN_LETTERS in rule and "'s" not in rule and r"\p{N}{1,3}" not in rule


def adds_bos(chat: ChatFormat) -> bool:
    prompt_ids = chat.prompt_ids([{"role": "user", "content": "Hi"}])
    return prompt_ids[0] == chat.tokenizer.bos_token_id


def add_vocabulary(writer: gguf.GGUFWriter, chat: ChatFormat, embedding_rows: int, architecture: str) -> None:
    """Writes the tokens, how text is split into them, and the special tokens."""
    description = _bpe_description(chat.tokenizer)
    has_byte_fallback = bool(description["model"].get("byte_fallback"))
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in description["model"]["merges"]]
    vocabulary = {token_id: token for token, token_id in chat.tokenizer.get_vocab().items()}
    # The embedding may have more rows than the tokenizer has tokens, and llama.cpp wants a token for each.
    tokens = [vocabulary.get(token_id, f"[PAD{token_id}]") for token_id in range(embedding_rows)]

    added_tokens = chat.tokenizer.added_tokens_decoder
    spellings = []
    token_types = []
    for token_id, token in enumerate(tokens):
        spellings.append(token.replace(_SPACE_MARK, " ") if token_id in added_tokens else token)
        token_types.append(_token_type(vocabulary.get(token_id), added_tokens.get(token_id), has_byte_fallback))
    writer.add_token_list(spellings)
    writer.add_token_types(token_types)

    if has_byte_fallback:
        writer.add_tokenizer_model("gemma4" if architecture == "gemma4" else "llama")
        writer.add_token_scores(_sentencepiece_scores(tokens, merges))
        writer.add_add_space_prefix(_adds_space_prefix(chat, vocabulary))
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre_tokenizer_name(description))
    if not has_byte_fallback or architecture == "gemma4":
        writer.add_token_merges([" ".join(merge) for merge in merges])

    _add_special_tokens(writer, chat)


def _bpe_description(tokenizer: Any) -> dict[str, Any]:
    """Returns what the tokenizer would save as its tokenizer.json. Any other model than BPE is refused."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if not backend:
        raise error("export_unsupported.tokenizer", kind=type(tokenizer).__name__)
    description = json.loads(backend.to_str())
    if description["model"]["type"] != "BPE":
        raise error("export_unsupported.tokenizer", kind=description["model"]["type"])
    return description


def _token_type(token: str | None, added_token: Any, has_byte_fallback: bool) -> gguf.TokenType:
    if token is None:
        return gguf.TokenType.UNUSED
    if has_byte_fallback and _BYTE_TOKEN.fullmatch(token):
        return gguf.TokenType.BYTE
    if added_token is None:
        return gguf.TokenType.NORMAL
    if added_token.special and not _PARSED_BY_SERVER.search(token):
        return gguf.TokenType.CONTROL
    return gguf.TokenType.USER_DEFINED


def _sentencepiece_scores(tokens: list[str], merges: list[list[str]]) -> list[float]:
    """Scores each token by its earliest merge, since SentencePiece joins the pair whose result scores best."""
    ranks: dict[str, int] = {}
    for rank, (left, right) in enumerate(merges):
        ranks.setdefault(left + right, rank)
    return [-float(ranks.get(token, len(merges))) for token in tokens]


def _adds_space_prefix(chat: ChatFormat, vocabulary: dict[int, str]) -> bool:
    """Returns whether the tokenizer puts a space before the text that follows a control token."""
    ids = chat.encode(vocabulary[chat.end_of_turn] + "a")
    first_text_token = vocabulary[ids[1]]
    return first_text_token.startswith(_SPACE_MARK)


def _add_special_tokens(writer: gguf.GGUFWriter, chat: ChatFormat) -> None:
    """The template writes the end-of-text token by name, so that keeps its place. Two more can end a reply."""
    tokenizer = chat.tokenizer
    end_of_text = chat.end_of_turn if tokenizer.eos_token_id is None else tokenizer.eos_token_id
    writer.add_eos_token_id(end_of_text)
    writer.add_eot_token_id(chat.end_of_turn)
    other_stop_ids = [stop_id for stop_id in chat.stop_ids if stop_id not in (end_of_text, chat.end_of_turn)]
    if other_stop_ids:
        writer.add_eom_token_id(other_stop_ids[-1])
    writer.add_bos_token_id(end_of_text if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    writer.add_add_bos_token(adds_bos(chat))
    writer.add_add_eos_token(False)
