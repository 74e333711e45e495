"""`tuneproof doctor` and its support bundle."""

import json
import re
import zipfile

from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, mock_server, tuneproof
from webui.actions import doctor
from webui.system.devices import Device

CARD = Device("cuda:0", "RTX 4090", 24 * 2**30)


def test_the_doctor_gives_a_fix_for_each_fault_and_its_bundle_quotes_nothing(trained, tmp_path):
    bundle = tmp_path / "bundle.zip"
    with mock_server(lambda *_: (503, {}, b"")) as hub:
        variables = {"HF_TOKEN": "hf_secret", "HF_ENDPOINT": hub, "TUNEPROOF_LLAMA_CPP": str(tmp_path)}
        done = tuneproof(trained, "doctor", "--bundle", bundle, env=variables)
    assert done.returncode == 0
    assert "✓ torch: 2." in done.stdout
    assert re.search("! llama.cpp: -\n.*install llama.cpp", done.stdout)
    assert re.search("! Model hub: -\n.*mirror", done.stdout)

    with zipfile.ZipFile(bundle) as archive:
        training = json.loads(archive.read("jobs.json"))[-1]
        text = "".join(archive.read(name).decode() for name in archive.namelist())
    assert training["options"]["learning_rate"] == 0.01
    for private in ("hf_secret", SYSTEM[:12], "parcel", "tuned", SAMPLE.name, str(tmp_path.parent)):
        assert private not in text


def test_a_torch_that_cannot_use_the_gpu_fails():
    assert doctor.judge_torch({"version": "2.13.0+cpu", "cards": 0}, [CARD]).tone == "fail"


def test_the_driver_is_shown_with_its_gpus_or_with_a_fix():
    assert doctor.judge_driver("580.1", [CARD], has_device_file=True).fact == "580.1: RTX 4090 (24 GB)"
    assert "nvidia-smi" in doctor.judge_driver(None, [], has_device_file=True).problem.fix(EN)
