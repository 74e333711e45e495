"""Ways to break a merged Llama model's folder, and ways to change it harmlessly. The benchmark uses them too."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import edit_json, reference_of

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


def _edit_updates(folder, base, change):
    """`change` takes and returns what was added to each of the base's tensors."""
    old = {name: tensor.float() for name, tensor in load_file(base / WEIGHTS).items()}

    def changed(tensors):
        updates = {name: tensor.float() - old[name] for name, tensor in tensors.items()}
        return {name: (old[name] + update).to(tensors[name].dtype) for name, update in change(updates).items()}

    edit_weights(folder, changed)


def _edit_tensors(folder, where, change):
    edit_weights(
        folder, lambda tensors: {name: change(tensor) if where in name else tensor for name, tensor in tensors.items()}
    )


def _config(folder):
    return json.loads((folder / "config.json").read_text())


def mlp_not_merged(folder, base):
    _scale_update(folder, base, 0.0, ".mlp.")


def last_layer_not_merged(folder, base):
    _scale_update(folder, base, 0.0, f"layers.{_config(folder)['num_hidden_layers'] - 1}.")


def update_subtracted(folder, base):
    _scale_update(folder, base, -1.0)


def one_tensor_merged_twice(folder, base):
    _scale_update(folder, base, 2.0, "layers.1.mlp.up_proj")


def square_updates_transposed(folder, base):
    def transposed(updates):
        return {name: update.T.contiguous() if "o_proj" in name else update for name, update in updates.items()}

    _edit_updates(folder, base, transposed)


def two_updates_in_each_others_layer(folder, base):
    first, second = (f"model.layers.{layer}.mlp.down_proj.weight" for layer in (0, 1))
    _edit_updates(folder, base, lambda updates: updates | {first: updates[second], second: updates[first]})


def one_shard_of_two_not_merged(folder, base):
    def first_half(update):
        return torch.cat([update[: len(update) // 2], torch.zeros_like(update[len(update) // 2 :])])

    _edit_updates(folder, base, lambda updates: {name: first_half(update) for name, update in updates.items()})


def query_rows_permuted(folder, base):
    heads = _config(folder)["num_attention_heads"]
    _edit_tensors(folder, "q_proj", lambda rows: rows.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2))


def one_added_to_the_last_norm(folder, base):
    _edit_tensors(folder, "model.norm.weight", lambda weights: weights + 1)


def embeddings_one_row_off(folder, base):
    _edit_tensors(folder, "embed_tokens", lambda rows: rows.roll(1, 0))


def one_tensor_zeroed(folder, base):
    _edit_tensors(folder, "layers.1.mlp.down_proj", torch.zeros_like)


def nan_in_a_tensor(folder, base):
    _edit_tensors(folder, "layers.0.mlp.up_proj", lambda rows: rows.index_fill(0, torch.tensor([0]), torch.nan))


def last_layer_dropped(folder, base):
    edit_json(folder / "config.json", num_hidden_layers=_config(folder)["num_hidden_layers"] - 1)


def last_layer_left_out(folder, base):
    last_layer_dropped(folder, base)
    layer = f"layers.{_config(folder)['num_hidden_layers']}."
    edit_weights(folder, lambda tensors: {name: tensor for name, tensor in tensors.items() if layer not in name})


def another_activation(folder, base):
    edit_json(folder / "config.json", hidden_act="relu")


def rope_scaling_added(folder, base):
    config = _config(folder)
    rope_theta = config.get("rope_theta") or config["rope_parameters"]["rope_theta"]
    edit_json(folder / "config.json", rope_parameters={"rope_type": "linear", "factor": 4.0, "rope_theta": rope_theta})


def system_prompt_dropped(folder, base):
    _edit_template(folder, lambda template: "{% set messages = messages[-1:] %}" + template)


def no_generation_prompt(folder, base):
    _edit_template(folder, lambda template: template.replace("if add_generation_prompt", "if false"))


def answer_tokens_swapped(folder, base):
    """Two tokens that the answers begin with, and that no question has, change places in the vocabulary."""
    probes = reference_of(folder).probes
    asked = {token for probe in probes for token in probe.prompt_ids}
    first, second = sorted({token for probe in probes for token in probe.top_ids[0]} - asked)[-2:]
    description = json.loads((folder / "tokenizer.json").read_text())
    swapped = {first: second, second: first}
    description["model"]["vocab"] = {text: swapped.get(id_, id_) for text, id_ in description["model"]["vocab"].items()}
    (folder / "tokenizer.json").write_text(json.dumps(description))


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
    mlp_not_merged: "weights_mismatch.unmerged",
    last_layer_not_merged: "weights_mismatch.unmerged",
    update_subtracted: "tuning_changed.lora_scale",
    one_tensor_merged_twice: "tuning_changed.lora_scale",
    square_updates_transposed: "weights_mismatch.values",
    two_updates_in_each_others_layer: "weights_mismatch.values",
    one_shard_of_two_not_merged: "weights_mismatch.values",
    query_rows_permuted: "weights_mismatch.values",
    one_added_to_the_last_norm: "weights_mismatch.values",
    embeddings_one_row_off: "weights_mismatch.values",
    one_tensor_zeroed: "weights_mismatch.values",
}
FAULTS = WEIGHT_FAULTS | {
    output_head_missing: "weights_mismatch.missing",
    rope_base_lost: "config_mismatch.value",
    nan_in_a_tensor: "weights_mismatch.values",
    last_layer_dropped: "config_mismatch.value",
    another_activation: "config_mismatch.value",
    rope_scaling_added: "config_mismatch.value",
    system_prompt_dropped: "prompt_mismatch.tokens",
    no_generation_prompt: "prompt_mismatch.tokens",
    answer_tokens_swapped: "tokenizer_mismatch.vocabulary",
    extra_bos: "prompt_mismatch.tokens",
    another_template: "prompt_mismatch.tokens",
    template_lost: "missing_file.model",
    stop_token_lost: "never_stops.stop_set",
    tokens_without_embeddings: "tokenizer_mismatch.spare",
    weights_cut_short: "damaged_file.weights",
    stale_weights_beside_new_shards: "weights_mismatch.stale",
}
# Those that survive the conversion to GGUF, with the problem that must be named there.
GGUF_FAULTS = WEIGHT_FAULTS | {
    rope_base_lost: "config_mismatch.gguf_rope",
    last_layer_left_out: "config_mismatch.gguf_value",
    rope_scaling_added: "config_mismatch.gguf_value",
    extra_bos: "prompt_mismatch.tokens",
    another_template: "prompt_mismatch.tokens",
    system_prompt_dropped: "prompt_mismatch.tokens",
    no_generation_prompt: "prompt_mismatch.tokens",
    answer_tokens_swapped: "tokenizer_mismatch.vocabulary",
}


def three_percent_too_little(folder, base):
    _scale_update(folder, base, 0.97)


def unused_embeddings_zeroed(folder, base):
    _edit_tensors(folder, "embed_tokens", lambda rows: torch.cat([rows[:-16], torch.zeros_like(rows[-16:])]))


# These lie near the limit of what can be seen, and no verdict is demanded of them.
SLIGHT_FAULTS = (three_percent_too_little, unused_embeddings_zeroed)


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
