"""Other tools' YAML as a training's options."""

import json

import pytest
import yaml

from tests.support import EN, tuneproof
from webui.actions.config_file import read_training_config
from webui.core.problems import ProblemError, parse
from webui.training.config import TrainSpec


def config_file(folder, **keys):
    (folder / "train.yaml").write_text(yaml.safe_dump(keys))
    return folder / "train.yaml"


def test_a_llama_factory_file_trains_on_the_datasets_that_it_names(manager, base, tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, count in (("few", 6), ("many", 40)):
        rows = [{"instruction": f"{name} {number}", "input": "", "output": "Yes"} for number in range(count)]
        (data / f"{name}.json").write_text(json.dumps(rows))
    (data / "dataset_info.json").write_text(
        json.dumps({name: {"file_name": f"{name}.json"} for name in ("few", "many")})
    )
    keys = {
        "stage": "sft",
        "finetuning_type": "lora",
        "lora_rank": 4,
        "lora_target": "all",
        "output_dir": "saves/a/sft",
    }
    keys |= {"dataset": "few, many", "max_samples": 10, "val_size": 0.0, "num_train_epochs": 1.0, "warmup_ratio": 0.1}
    keys |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4, "resume_from_checkpoint": None}
    config_file(tmp_path, model_name_or_path=str(base), trust_remote_code=True, template="qwen3", **keys)

    done = tuneproof(manager, "train", "--config", "train.yaml", "--json", cwd=tmp_path)
    assert "Not taken: template, trust_remote_code." in done.stderr
    job = manager.get(json.loads(done.stdout)["job"])
    assert (job.status, job.name, job.spec.lora_rank, job.spec.trust_remote_code) == ("succeeded", "sft", 4, False)
    assert (job.state.metrics["train_rows"], job.state.metrics["steps"]) == (16, 2)


def test_an_axolotl_file_gives_its_datasets_and_its_adapter(tmp_path):
    datasets = [{"path": "own/rows", "type": "alpaca"}, {"path": "own/more", "data_files": ["a.jsonl"]}]
    keys = {"adapter": "qlora", "lora_r": 32, "lora_target_modules": ["q_proj", "v_proj"], "peft_use_dora": True}
    keys |= {"micro_batch_size": 2, "lr_scheduler": "one_cycle", "output_dir": "./out/", "val_set_size": 100}
    values, account = read_training_config(config_file(tmp_path, base_model="own/model", datasets=datasets, **keys))
    wanted = {"model": "own/model", "data": "own/rows", "mix": ["own/more::a.jsonl"], "name": "out", "batch_size": 2}
    wanted |= {"quantize": "nf4", "method": "dora", "lora_rank": 32, "lora_targets": "q_proj,v_proj"}
    assert parse(TrainSpec, values) == TrainSpec(**wanted)
    assert account.message(EN).endswith("Not taken: lr_scheduler, val_set_size, datasets[0].type.")


@pytest.mark.parametrize(
    "keys",
    [
        {"model_name_or_path": "a/b", "stage": "ppo"},
        {"model_name_or_path": "a/b", "finetuning_type": "freeze"},
        {"model_name_or_path": "a/b", "stage": "dpo", "pref_loss": "orpo"},
        {"base_model": "a/b", "rl": "simpo"},
    ],
    ids=str,
)
def test_a_file_for_another_kind_of_training_is_refused_by_its_line(tmp_path, keys):
    *_, (key, value) = keys.items()
    with pytest.raises(ProblemError, match=f"{key}: {value}"):
        read_training_config(config_file(tmp_path, **keys))
