"""A family's folder as it is published, but with smaller sizes and random weights."""

import json
from copy import deepcopy
from importlib.metadata import distribution
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from tests.families.rows import ROWS

TINY = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "shared_intermediate_size": 128,
    "moe_intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "head_dim": 16,
    # Granite's published ones suit its own width. So small a model would learn next to nothing with them.
    "attention_multiplier": 0.2,
    "embedding_multiplier": 0.5,
    "logits_scaling": 1.25,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 8,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "num_experts": 16,
    "num_local_experts": 8,
}
_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "depth": 1, "head_dim": 8}
_TOWER |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_heads": 2}
_WORDS = 700  # the tokens that text is made of. The rest of the vocabulary is there for its size.


def _replace(config, sizes):
    config |= {name: value for name, value in sizes.items() if config.get(name)}


def shrunk(family, sizes=TINY, layers=2):
    """Whatever the config leaves to defaults stays out of it. It keeps one layer of each kind at the least."""
    config = deepcopy(family.config)
    text = config.get("text_config", config)
    _replace(text, sizes)
    if text.get("no_rope_layers"):  # one layer with rotary positions, and one without
        text["no_rope_layers"] = [1, 0] * layers
    kinds = text.get("layer_types")
    if kinds and len(set(kinds)) == 1:
        text["layer_types"] = kinds[:layers]
    elif kinds:
        period = kinds.index("full_attention") + 1
        text["layer_types"] = kinds[period - 2 : period] if layers == 2 else kinds[:layers]
        if text.get("num_kv_shared_layers"):
            text["num_kv_shared_layers"] = len(text["layer_types"])
            text["layer_types"] *= 2
        layers = len(text["layer_types"])
    _replace(text, {"num_hidden_layers": layers, "max_window_layers": layers})
    head = text.get("head_dim") or text["hidden_size"] // text.get("num_attention_heads", 1)
    rope = text.get("rope_scaling") or text.get("rope_parameters") or {}
    pairs = int(head * (text | rope).get("partial_rotary_factor", 1)) // 2
    _replace(rope, {name: rope.get(name, [])[:pairs] for name in ("short_factor", "long_factor")})
    _replace(rope, {"mrope_section": [pairs - 2 * (pairs // 3), pairs // 3, pairs // 3]})
    _replace(config.get("vision_config", {}), _TOWER | {"out_hidden_size": text["hidden_size"]})
    return config


def template_of(name):
    if "/" in name:
        return Path(hf_hub_download(name, "chat_template.jinja")).read_text()
    return Path(distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")).read_text()


def tokenizer_of(family, size=None, template=None):
    """With each special token at its published id. Without a size, it has no more tokens than it needs."""
    template = template_of(template or family.template)
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    learner.train_from_iterator(
        [json.dumps(ROWS), template],
        trainers.BpeTrainer(vocab_size=_WORDS, initial_alphabet=alphabet, show_progress=False),
    )
    learned, named = json.loads(learner.to_str())["model"], family.special | family.plain
    words = sorted(learned["vocab"], key=learned["vocab"].get)
    if size is None:
        tokens = [*words, *named]
    else:
        by_id, unplaced = {id_: token for token, id_ in named.items()}, iter(words)
        tokens = [by_id.get(id_) or next(unplaced, f"unused{id_}") for id_ in range(size)]
    backend = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, [*map(tuple, learned["merges"])]))
    backend.pre_tokenizer, backend.decoder = learner.pre_tokenizer, decoders.ByteLevel()
    backend.add_special_tokens(list(family.special))
    backend.add_tokens([AddedToken(token, normalized=False) for token in family.plain])
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **family.tokenizer)


def empty_model(folder, config):
    """Under `torch.device("meta")` it takes no memory."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    loaded = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    vars(loaded).pop("quantization_config", None)
    loaded.get_text_config().initializer_range = 0.8 / loaded.get_text_config().hidden_size ** 0.5
    kind = AutoModelForImageTextToText if "vision_config" in config else AutoModelForCausalLM
    return kind.from_config(loaded, dtype=torch.bfloat16, trust_remote_code=False)


def _pack_mxfp4(tensors):
    """Random values of four bits, two to a byte, with a power of two for each 32."""
    for name in [name for name in tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        tensors[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(119, 122, (experts, outputs, inputs // 32), dtype=torch.uint8)


def _pack_fp8(tensors):
    for name in [name for name in tensors if name.startswith("language_model") and name.endswith("_proj.weight")]:
        scale = (tensors[name].abs().max() / 448).to(torch.bfloat16)
        tensors[name] = (tensors[name].float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = scale
        tensors[name.replace(".weight", ".activation_scale")] = torch.tensor(0.01, dtype=torch.bfloat16)


@torch.no_grad()
def build(family, folder, sizes=TINY, layers=2):
    torch.manual_seed(0)
    config = shrunk(family, sizes, layers)
    model = empty_model(folder, config)
    named = family.special | family.plain
    tokenizer = tokenizer_of(family, max(*named.values(), len(model.get_input_embeddings().weight) - 300) + 1)
    # Like a trained head, and unlike a random one, this one can make a token far likelier than all the others.
    head = model.get_output_embeddings().weight
    used = sorted({*range(_WORDS + len(named)), *named.values()})
    head.mul_(0.1)
    head[used] = (torch.randn(len(used), head.shape[1]) * 2.4 / head.shape[1] ** 0.5).to(head.dtype)
    model.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    method = config.get("quantization_config", {}).get("quant_method")
    if method:
        {"mxfp4": _pack_mxfp4, "fp8": _pack_fp8}[method](tensors)
    if family.text.get("mtp_num_hidden_layers"):  # for speculative decoding, and not loaded by transformers
        tensors["mtp.fc.weight"] = torch.randn(head.shape[1], 2 * head.shape[1]).bfloat16()
    assert {*family.tensors} <= tensors.keys(), sorted(tensors)
    save_file(tensors, folder / "draft", {"format": "pt"})
    (folder / "draft").replace(folder / "model.safetensors")
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [named[each] for each in family.stops]}))
    if family.processor:
        (folder / "processor_config.json").write_text(json.dumps(family.processor))
        if "image_processor" not in family.processor:  # the older form, with a file for each part
            (folder / "preprocessor_config.json").write_text(json.dumps(family.processor))
    for module in {name.partition(".")[0] for name in config.get("auto_map", {}).values() if "." in name}:
        (folder / f"{module}.py").write_text("raise SystemExit('The model\\'s own code ran.')\n")
    return folder
