"""A model's tokenizer, template and stop tokens. None of it needs the weights."""

from typing import Any

from transformers import AddedToken, AutoConfig, AutoProcessor, AutoTokenizer

from webui.core.log import log
from webui.core.problems import error
from webui.core.workspace import read_json
from webui.data.options import TokenOptions
from webui.data.tokenize.chat_format import ChatFormat, default_template
from webui.models.folder import as_ids, has_tokenizer, read_template, text_config
from webui.models.locate import Source
from webui.models.prompting.system_prompt import without_system
from webui.models.prompting.tool_template import with_tools

# Each family's name for the image processor's switch that cuts an image into tiles.
TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")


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
    if not tokenizer.chat_template:
        tokenizer.chat_template = read_template(source.tokenizer) or default_template(tokenizer)
    if (source.tokenizer / "chat_template.json").exists():  # a processor's wins, as in other engines
        tokenizer.chat_template = read_template(source.tokenizer)
    if isinstance(tokenizer.chat_template, str):  # a few models have several, by name
        tokenizer.chat_template = with_tools(without_system(tokenizer.chat_template))
    else:
        tokenizer.chat_template = {name: without_system(text) for name, text in tokenizer.chat_template.items()}
    return tokenizer


def declared_stop_ids(source: Source, tokenizer: Any) -> list[int]:
    """Returns the tokens at which engines stop this model, going by its files."""
    config = read_json(source.generation_config)
    declared = config.get("eos_token_id", text_config(source.weights).get("eos_token_id"))
    return sorted({*as_ids(declared), *as_ids(tokenizer.eos_token_id)})


def _load_processor(source: Source, tokenizer: Any) -> Any:
    """Returns the processor for images. It is None for a text model, and where it needs a missing torchvision."""
    if not source.vision:
        return None
    try:
        processor = AutoProcessor.from_pretrained(source.processor, trust_remote_code=source.trust_remote_code)
    except (ImportError, ValueError) as cause:
        # A processor that also takes videos, as Qwen's does, reports the missing library as a ValueError.
        if isinstance(cause, ValueError) and "torchvision" not in str(cause):
            raise
        log("no_processor", cause=cause)
        return None
    processor.tokenizer = tokenizer
    return processor if hasattr(processor, "image_processor") else None


def load_format(source: Source, options: TokenOptions | None = None) -> ChatFormat:
    """Loads all that turns a conversation into tokens. A training's options may change the template or add tokens."""
    tokenizer = load_tokenizer(source)
    processor = _load_processor(source, tokenizer)
    if options and options.plain_template:
        tokenizer.chat_template = default_template(tokenizer)
    if options and options.add_tokens:
        tokenizer.add_tokens([AddedToken(token, normalized=False) for token in options.add_tokens])
    if options and options.whole_images and processor:
        for name in TILING:
            setattr(processor.image_processor, name, False)
    return ChatFormat(tokenizer, declared_stop_ids(source, tokenizer), processor)
