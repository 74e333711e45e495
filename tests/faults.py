"""Ways to break a merged Llama model's folder, and ways to change it harmlessly. The benchmark uses them too."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import edit_json

WEIGHTS = "model.safetensors"


def edit_weights(folder, change, file=WEIGHTS):
    save_file(change({name: each.clone() for name, each in load_file(folder / file).items()}), folder / file)


def _scale_update(folder, base, factor, where=""):
    old = load_file(base / WEIGHTS)

    def scaled(name, new):
        return torch.lerp(old[name].float(), new.float(), factor).to(new.dtype) if where in name else new

    edit_weights(folder, lambda tensors: {name: scaled(name, each) for name, each in tensors.items()})


def _edit_template(folder, change):
    (folder / "chat_template.jinja").write_text(change(AutoTokenizer.from_pretrained(folder).chat_template))


def base_weights_put_back(folder, base):
    shutil.copyfile(base / WEIGHTS, folder / WEIGHTS)


def one_tensor_not_merged(folder, base):
    _scale_update(folder, base, 0.0, "layers.1.self_attn.k_proj")


def half_the_lora_scale(folder, base):
    _scale_update(folder, base, 0.5)


def twice_the_lora_scale(folder, base):
    _scale_update(folder, base, 2.0)


def a_tenth_too_little(folder, base):
    _scale_update(folder, base, 0.9)


def a_tenth_too_much(folder, base):
    _scale_update(folder, base, 1.1)


def attention_not_merged(folder, base):
    _scale_update(folder, base, 0.0, "self_attn")


def built_on_another_base(folder, base):
    torch.manual_seed(0)
    edit_weights(
        folder, lambda tensors: {name: each * (1 + 0.03 * torch.randn_like(each)) for name, each in tensors.items()}
    )


def two_tensors_swapped(folder, base):
    gate, up = (f"model.layers.1.mlp.{name}_proj.weight" for name in ("gate", "up"))
    edit_weights(folder, lambda tensors: tensors | {gate: tensors[up], up: tensors[gate]})


def output_head_missing(folder, base):
    edit_json(folder / "config.json", tie_word_embeddings=False)


def rope_base_lost(folder, base):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if "rope" not in key}))


def extra_bos(folder, base):
    first = AutoTokenizer.from_pretrained(folder).convert_ids_to_tokens(1)
    _edit_template(folder, lambda template: first + template)


def another_template(folder, base):
    _edit_template(folder, lambda template: template.replace("assistant", "model"))


def template_lost(folder, base):
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    edit_json(folder / "tokenizer_config.json", chat_template=None)


def stop_token_lost(folder, base):
    edit_json(
        folder / "tokenizer_config.json", eos_token=AutoTokenizer.from_pretrained(folder).convert_ids_to_tokens(0)
    )
    edit_json(folder / "generation_config.json", eos_token_id=0)


def tokens_without_embeddings(folder, base):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([f"<new{number}>" for number in range(40)])
    tokenizer.save_pretrained(folder)


def weights_cut_short(folder, base):
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-100])


def stale_weights_beside_new_shards(folder, base):
    resharded(folder, base)
    base_weights_put_back(folder, base)


# Each fault, and the problem that must be named for it. Those in the weights can also be put into an export.
WEIGHT_FAULTS = {
    base_weights_put_back: "tuning_lost.base_weights",
    one_tensor_not_merged: "weights_mismatch.unmerged",
    half_the_lora_scale: "tuning_changed.lora_scale",
    twice_the_lora_scale: "tuning_changed.lora_scale",
    a_tenth_too_little: "tuning_changed.lora_scale",
    a_tenth_too_much: "tuning_changed.lora_scale",
    attention_not_merged: "weights_mismatch.unmerged",
    built_on_another_base: "wrong_base.tensors",
    two_tensors_swapped: "weights_mismatch.values",
}
FAULTS = WEIGHT_FAULTS | {
    output_head_missing: "weights_mismatch.missing",
    rope_base_lost: "config_mismatch.value",
    extra_bos: "prompt_mismatch.tokens",
    another_template: "prompt_mismatch.tokens",
    template_lost: "missing_file.model",
    stop_token_lost: "never_stops.stop_set",
    tokens_without_embeddings: "tokenizer_mismatch.spare",
    weights_cut_short: "damaged_file.weights",
    stale_weights_beside_new_shards: "weights_mismatch.stale",
}


def _resave(folder, *dtypes):
    model = AutoModelForCausalLM.from_pretrained(folder)
    for dtype in dtypes:
        model.to(dtype)
    shard_bytes = (folder / WEIGHTS).stat().st_size // 5
    (folder / WEIGHTS).unlink()
    model.save_pretrained(folder, max_shard_size=shard_bytes)


def resharded(folder, base):
    _resave(folder)


def saved_in_float16(folder, base):
    _resave(folder, torch.float16)


def saved_in_bfloat16(folder, base):
    _resave(folder, torch.bfloat16)


def through_bfloat16_to_float32(folder, base):
    _resave(folder, torch.bfloat16, torch.float32)


# Each harmless change to a float32 model, and the precision that it must be held to.
HEALTHY = {
    resharded: "float32",
    saved_in_float16: "float16",
    saved_in_bfloat16: "bfloat16",
    through_bfloat16_to_float32: "bfloat16",
}
