"""What a hosted page may reach."""

from functools import partial

import pytest

from tests import support
from webui.actions.confine import confine
from webui.core.problems import ProblemError
from webui.data.dataset import SAMPLE
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.system.access import HubOptions
from webui.system.hosting import Hosting

tiny_training = partial(support.tiny_training, data=str(SAMPLE))


def test_a_hosted_page_reaches_only_what_the_owner_allowed(manager, tmp_path, monkeypatch):
    workspace = manager.workspace
    allowed = tmp_path / "shared"
    private = tmp_path / "private"
    for folder in (allowed, private, workspace.models / "mine"):
        folder.mkdir()
    (allowed / "link").symlink_to(private)
    (private / "rows.csv").touch()
    monkeypatch.chdir(tmp_path)
    hosting = Hosting(password="p", folders=(allowed,), url_hosts=("judge.example",))

    accepted = [
        tiny_training("mine", "a", mix=[f"{allowed}/more.csv#100", "owner/rows"]),
        tiny_training("owner/model", "a", data=str(workspace.datasets / "a/rows.csv")),
        tiny_training("mine", "a", reward=["exact_match", "0.5*regex:/a.py"]),
        EvalSpec(model="deploy-3", judge_url="https://judge.example/v1"),
        ChatSpec(model=str(workspace.jobs / "train-1/checkpoints/checkpoint-5")),
    ]
    for options in accepted:
        confine(options, hosting, workspace)

    private_paths = [
        f"{private}/rows.csv",
        "private/rows.csv",
        "private",
        f"{allowed}/link/rows.csv",
        f"{allowed}/../private",
        "~",
        str(workspace.root / "hub-token"),
    ]
    refused = [tiny_training("mine", "a", data=path) for path in private_paths]
    refused += [
        tiny_training("mine", "a", mix=[f"{private}/rows.csv#2x"]),
        tiny_training("mine", "a", eval_data=f"{private}::rows.csv"),
        tiny_training("mine", "a", trust_remote_code=True),
        tiny_training("mine", "a", rendezvous="other.example:1"),
        tiny_training("mine", "a", reward=[f"2*{allowed}/rewards.py:f"]),
        tiny_training("mine", "a", teacher=str(private)),
        GenerateSpec(teacher="https://other.example/v1", data="owner/rows", name="a"),
        GenerateSpec(teacher="mine", data=str(private), name="a"),
        ChatSpec(model=f" {private}"),
        MergeSpec(adapter="mine", name="a", combine=[f"{private}#0.5"]),
        DeploySpec(model="mine", adapters=[str(private)]),
        DeploySpec(model="mine", engine_flags="--chat-template x"),
        DeploySpec(model="mine", image_hosts=["other.example"]),
        VerifySpec(target="https://other.example/v1"),
        EvalSpec(model="mine", judge_url="https://judge.example.other.example"),
        HubOptions(mirror="https://other.example"),
    ]
    for options in refused:
        with pytest.raises(ProblemError) as caught:
            confine(options, hosting, workspace)
        assert caught.value.problem.code == "not_allowed"
        confine(options, Hosting(), workspace)  # a page that is not hosted takes it
