"""A model's tokenizer, template and stop tokens. None of it needs the weights."""

from typing import Any

from transformers import AutoConfig, AutoTokenizer

from webui.data.tokens import ChatFormat, default_template
from webui.models.folder import as_ids, has_tokenizer, text_config
from webui.models.locate import Source
from webui.problems import error
from webui.workspace import read_json


def load_config(source: Source) -> Any:
    return AutoConfig.from_pretrained(source.weights, trust_remote_code=source.trust_remote_code)


def load_tokenizer(source: Source) -> Any:
    if not has_tokenizer(source.tokenizer):
        raise error("missing_file.model", folder=source.tokenizer, file="tokenizer.json")
    # The config decides some tokenizers' class, and an adapter's folder has none.
    config = load_config(source)
    tokenizer = AutoTokenizer.from_pretrained(
        source.tokenizer, config=config, trust_remote_code=source.trust_remote_code
    )
    tokenizer.chat_template = tokenizer.chat_template or default_template(tokenizer)
    return tokenizer


def declared_stop_ids(source: Source, tokenizer: Any) -> list[int]:
    """The tokens at which engines stop this model, going by its files."""
    config = read_json(source.generation_config)
    declared = config.get("eos_token_id", text_config(source.weights).get("eos_token_id"))
    return sorted({*as_ids(declared), *as_ids(tokenizer.eos_token_id)})


def load_format(source: Source, plain_template: bool = False) -> ChatFormat:
    tokenizer = load_tokenizer(source)
    if plain_template:
        tokenizer.chat_template = default_template(tokenizer)
    return ChatFormat(tokenizer, declared_stop_ids(source, tokenizer))
