"""Downloads and uploads, against stand-in servers that follow the two hubs' own clients."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from tests.hub import COMMIT, WEIGHTS, Hub, serving
from tests.rows import SAMPLE
from tests.support import SYSTEM, codes, copy_models, edit_json, fix_of, run, tiny_training, tuneproof
from webui.actions.chats import trained_system_prompt
from webui.admission.subject import subject_of
from webui.core.events import Events, Run, read_state
from webui.core.problems import ProblemError
from webui.jobs.admit import admit
from webui.jobs.worker_process import token_environment
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.publish.worker import publish
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import ADAPTER_CONFIG, CARD, read_card
from webui.models.locate import Source, find, find_settings
from webui.models.merging.files import copy_settings
from webui.models.remote import hub
from webui.serve.gateway import routes
from webui.system import access
from webui.system.access import Access, HubOptions
from webui.system.keys import Keys


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def refusal(function, *arguments, **options):
    with pytest.raises(ProblemError) as caught:
        function(*arguments, **options)
    return caught.value.problem


@pytest.fixture
def remote(base, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    for name in ("HF_ENDPOINT", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with serving(Hub(files_of(base))) as made:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", made.url)
        yield made


@pytest.mark.parametrize("source", ["huggingface", "modelscope"])
def test_a_download_goes_on_where_it_stopped_is_pinned_and_then_works_offline(remote, manager, source):
    workspace = manager.workspace
    whole = remote.files[WEIGHTS]
    reports = []
    access.remember(workspace, HubOptions(source=source, mirror=remote.url), None)
    folder = find_settings("maker/tiny", workspace).weights
    assert not (folder / WEIGHTS).exists()
    (folder / f".{WEIGHTS}.partial").write_bytes(whole[:1000])
    found = find("maker/tiny", workspace, trust_remote_code=False, progress=lambda done, total: reports.append(done))
    assert (found.weights / WEIGHTS).read_bytes() == whole
    assert "bytes=1000-" in [byte_range for _, _, byte_range in remote.asked]
    assert reports
    assert found.revision == (f"modelscope-{COMMIT}" if source == "modelscope" else COMMIT)

    access.remember(workspace, HubOptions(source="offline"), None)
    remote.asked.clear()
    assert find("maker/tiny", workspace, trust_remote_code=False) == found
    with pytest.raises(ProblemError, match="downloads are turned off"):
        find("maker/other", workspace, trust_remote_code=False)
    assert not remote.asked


def test_a_damaged_download_is_not_kept(remote):
    remote.damages = True
    with pytest.raises(ProblemError, match="arrived damaged"):
        hub.fetch("maker/tiny", access=Access(mirror=remote.url))
    remote.damages = False
    assert (hub.fetch("maker/tiny", access=Access(mirror=remote.url)) / WEIGHTS).read_bytes() == remote.files[WEIGHTS]


def test_a_gated_model_needs_the_token_which_only_its_owner_can_read(remote, manager):
    remote.token = "hf_secret"
    workspace = manager.workspace
    access.remember(workspace, HubOptions(mirror=remote.url), None)
    with pytest.raises(ProblemError, match="is gated"):
        find("maker/tiny", workspace, trust_remote_code=False)
    access.remember(workspace, HubOptions(mirror=remote.url), "hf_secret")
    assert find("maker/tiny", workspace, trust_remote_code=False).revision == COMMIT
    [holder] = [path for path in workspace.root.iterdir() if path.is_file() and b"hf_secret" in path.read_bytes()]
    assert holder.stat().st_mode & 0o777 == 0o600


def test_publishing_is_private_and_sends_a_card_and_no_row(remote, manager, trained, monkeypatch):
    folder = copy_models(trained, manager, "tuned", "merged")
    remote.token = "hf_secret"
    for job in ("train-1", "merge-2"):
        (manager.workspace.jobs / job).symlink_to(trained.get(job).folder)
    for name, value in (("HF_ENDPOINT", remote.url), ("HF_HUB_DISABLE_XET", "1"), ("HF_TOKEN", "hf_wrong")):
        monkeypatch.setenv(name, value)
    spec = PublishSpec(model="merged", repo="me/tuned")
    assert run(manager, spec).state.problems[0].key == "publish_failed.token"

    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    remote.uploaded |= dict.fromkeys((ADAPTER_CONFIG, CARD), b"of an earlier upload")
    job = run(manager, spec)
    assert job.status == "succeeded", job.log_tail()
    assert remote.private is True
    assert job.result.published == f"{remote.url}/me/tuned"
    assert remote.uploaded[WEIGHTS] == (folder / WEIGHTS).read_bytes() and "adapter_config.json" not in remote.uploaded
    card = remote.uploaded["README.md"].decode()
    assert "| Learning rate | 0.01 |" in card and "**pass**, with 100% of the tuning kept" in card
    for name, content in remote.uploaded.items():
        assert b"my parcel" not in content, name
    assert "hf_secret" not in job.log.read_text() + (job.folder / "spec.json").read_text()

    remote.private = False
    before = dict(remote.uploaded)
    job = run(manager, spec.changed(with_reference=True))
    assert (codes(job), remote.uploaded) == (["publish_failed"], before) and fix_of(job.state.problems[0]).public


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, 'User Access Token "laptop" is expired'),
        (401, "Invalid credentials in Authorization header"),
        (403, "Please enable access to public gated repositories in your fine-grained token settings"),
    ],
)
def test_a_token_that_the_hub_refuses_is_named_as_the_cause(remote, status, message):
    remote.refusal = (status, {"x-error-message": message}, {})
    with_token = Access(mirror=remote.url, token="hf_old")
    assert refusal(hub.fetch, "maker/tiny", access=with_token).key == "model_unavailable.token"


@pytest.mark.parametrize("source", ["huggingface", "modelscope"])
@pytest.mark.parametrize("kept", [(), ("config.json",)], ids=["alone", "beside a config"])
def test_a_gguf_repository_is_refused_by_its_name(remote, source, kept):
    remote.files = {name: remote.files[name] for name in kept} | {"tiny-Q4_K_M.gguf": b"GGUF"}
    found = refusal(hub.fetch, "maker/tiny", access=Access(source, remote.url))
    assert (found.key, found.params["files"]) == ("model_unavailable.gguf", ["tiny-Q4_K_M.gguf"])


def test_a_repository_without_a_config_is_not_called_out_of_reach(remote):
    remote.files = {"README.md": b""}
    assert refusal(hub.fetch, "maker/tiny", access=Access(mirror=remote.url)).key == "model_unavailable.no_config"


def test_a_file_larger_than_one_response_may_be_comes_in_ranges(remote, monkeypatch):
    whole = remote.files[WEIGHTS]
    folder = hub.fetch_settings("maker/tiny", access=Access(mirror=remote.url))
    remote.largest_response = len(whole) // 2
    monkeypatch.setattr(constants, "MAX_HTTP_DOWNLOAD_SIZE", remote.largest_response)
    assert (hub.fetch("maker/tiny", access=Access(mirror=remote.url)) / WEIGHTS).read_bytes() == whole

    (folder / WEIGHTS).unlink()
    (folder / f".{WEIGHTS}.partial").write_bytes(whole[:1000])
    remote.asked.clear()
    assert (hub.fetch("maker/tiny", access=Access(mirror=remote.url)) / WEIGHTS).read_bytes() == whole
    assert next(wanted for _, _, wanted in remote.asked if wanted).startswith("bytes=1000-")


def test_such_a_file_is_left_to_the_hubs_client_where_the_hub_has_it_on_xet(remote, monkeypatch):
    folder = hub.fetch_settings("maker/tiny", access=Access(mirror=remote.url))
    metadata = SimpleNamespace(size=60 * 10**9, etag=None, xet_file_data=object())
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(hub, "hf_hub_url", lambda *_, **__: f"{remote.url}/not-over-http")
    monkeypatch.setattr(hub, "fetch_settings", lambda *_: folder)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: metadata)
    monkeypatch.setattr(hub, "hf_hub_download", lambda _, name, **__: (folder / name).write_bytes(b"over Xet"))
    assert (hub.fetch("maker/tiny") / WEIGHTS).read_bytes() == b"over Xet"


@pytest.fixture
def published(remote, manager, trained, monkeypatch):
    """Publishes the adapter as me/tuned, with maker/tiny for its base, and leaves the workspace without it."""
    folder = copy_models(trained, manager, "tuned")
    edit_json(folder / ADAPTER_CONFIG, base_model_name_or_path="maker/tiny")
    edit_json(folder / CARD, base="maker/tiny", base_revision=COMMIT)
    variables = {"HF_ENDPOINT": remote.url, "HF_HUB_DISABLE_XET": "1", "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)

    def upload(with_reference=False, **card):
        edit_json(folder / CARD, **card)
        job = manager.workspace.jobs / "publish-0"
        job.mkdir(exist_ok=True)
        spec = PublishSpec(model="tuned", repo="me/tuned", with_reference=with_reference)
        with monkeypatch.context() as patch:  # the hub's client read HF_ENDPOINT when it was imported
            patch.setattr(constants, "ENDPOINT", remote.url)
            publish(spec, Run(manager.workspace, job, Events(job)))
        shutil.rmtree(folder)

    return upload


@pytest.fixture
def upload(remote, manager, trained, monkeypatch):
    """Publishes one of the trained models as me/tuned, and returns the job's warnings."""
    copy_models(trained, manager, "tuned", "merged")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, remote.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", remote.url)

    def upload(model, **options):
        job = Path(tempfile.mkdtemp(dir=manager.workspace.jobs))
        publish(PublishSpec(model=model, repo="me/tuned", **options), Run(manager.workspace, job, Events(job)))
        return [problem.key for problem in read_state(job).problems]

    return upload


@pytest.mark.parametrize("model", ["tuned", "merged"])
def test_only_a_models_own_files_are_published_and_no_path(upload, remote, manager, base, model):
    for name in ("train.json", "notes.txt", "preprocessing_data.py"):
        (manager.workspace.models / model / name).write_text("{}")
    upload(model, with_reference=True)
    assert not remote.uploaded.keys() & {"train.json", "notes.txt", "preprocessing_data.py"}
    assert {"tokenizer.json", "tuneproof-reference.json"} <= remote.uploaded.keys()
    assert not [name for name, content in remote.uploaded.items() if str(base.parent).encode() in content]


def test_publishing_replaces_only_what_it_uploaded_unless_asked(upload, remote):
    others = dict.fromkeys(("README.md", "model-q4.gguf", "model_notes.md"), b"The owner's own")
    remote.uploaded |= others | {WEIGHTS: b"Another tool's"}
    assert refusal(upload, "tuned").params["files"] == [WEIGHTS] and CARD not in remote.uploaded
    del remote.uploaded[WEIGHTS]

    assert upload("tuned") == upload("merged") == ["publish_failed.readme"]
    assert others.items() <= remote.uploaded.items() and ADAPTER_CONFIG not in remote.uploaded
    assert b"library_name: transformers" in remote.uploaded["tuneproof-card.md"]

    assert upload("merged", replace=True) == upload("tuned") == []
    assert b"library_name: peft" in remote.uploaded["README.md"] and "tuneproof-card.md" not in remote.uploaded
    remote.uploaded["README.md"] += b"\nEdited since."
    assert upload("tuned") == ["publish_failed.readme"]


def test_a_public_upload_carries_the_system_prompt_only_on_the_users_say(upload, remote, manager):
    spec = PublishSpec(model="merged", repo="me/tuned", public=True)
    asked = refusal(admit, spec, manager.workspace, [])
    assert (asked.key, fix_of(asked).system_prompt) == ("publish_failed.system", "include")
    contradiction = spec.changed(system_prompt="omit", with_reference=True)
    assert refusal(admit, contradiction, manager.workspace, []).key == "publish_failed.system_inside"

    for choice, holders in (("omit", set()), ("include", {CARD, "chat_template.jinja", "README.md"})):
        admit(spec.changed(system_prompt=choice), manager.workspace, [])
        upload("merged", public=True, system_prompt=choice)
        assert {name for name, content in remote.uploaded.items() if SYSTEM.encode() in content} == holders


def test_a_public_upload_to_a_private_repository_is_refused(upload, remote):
    remote.private = True
    assert refusal(upload, "tuned", public=True).key == "publish_failed.private" and not remote.uploaded


def test_a_mirror_is_not_sent_the_token_of_the_hubs_login(remote, tmp_path, monkeypatch):
    remote.token = "hf_login"
    (tmp_path / "token").write_text(remote.token)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    assert build_hf_headers(token=Access().download_token)["authorization"] == "Bearer hf_login"
    assert refusal(hub.fetch, "maker/tiny", access=Access(mirror=remote.url)).key == "model_unavailable.gated"


def test_nor_does_a_library_in_a_job_send_it(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("hf_login")
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    program = "from huggingface_hub.utils import build_hf_headers; print(build_hf_headers())"
    for endpoint, is_sent in (("https://huggingface.co", True), ("https://mirror.example", False)):
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        headers = subprocess.check_output([sys.executable, "-c", program], env=os.environ | token_environment())
        assert (b"hf_login" in headers) == is_sent


def test_a_merge_takes_from_its_bases_folder_only_what_the_model_needs(base, tmp_path):
    source = shutil.copytree(base, tmp_path / "base")
    needed = {file.name for file in base.iterdir()} - {WEIGHTS}
    edit_json(source / "config.json", auto_map={"AutoModelForCausalLM": "modeling_own.OwnModel"})
    own = {"modeling_own.py": "from .layers import Layer", "layers.py": "", "LICENSE": ""}
    for name, text in (own | dict.fromkeys(("train.json", "notes.txt", "preprocessing_data.py"), "{}")).items():
        (source / name).write_text(text)
    (merged := tmp_path / "merged").mkdir()
    copy_settings(Source(base="tiny", weights=source), merged, "float32", {})
    assert {file.name for file in merged.iterdir()} == needed | own.keys()


def test_a_published_adapter_comes_back_on_the_base_that_it_was_trained_on(published, remote, manager):
    workspace = manager.workspace
    remote.uploaded |= dict.fromkeys(("tuneproof-reference.json", CARD), b"of an earlier upload")
    published(quantize="nf4")
    assert "tuneproof-reference.json" not in remote.uploaded
    assert find_settings("me/tuned", workspace).quantize == "nf4"
    found = find("me/tuned", workspace, trust_remote_code=False)
    assert (found.adapter.name, found.base, found.revision, found.quantize) == ("tuned", "maker/tiny", COMMIT, "nf4")
    assert read_card(found.adapter).system == SYSTEM and subject_of("me/tuned", workspace).base == "maker/tiny"
    assert find("me/tuned", workspace, trust_remote_code=False, revision=found.revision) == found  # as a resume asks

    access.remember(workspace, HubOptions(source="offline"), None)
    assert find("me/tuned", workspace, trust_remote_code=False) == found


def test_admission_tells_a_hub_adapter_from_a_whole_model(published, manager):
    published(with_reference=True)
    workspace = manager.workspace
    admit(EvalSpec(model="me/tuned", data=str(SAMPLE)), workspace, [])
    assert trained_system_prompt(manager, "me/tuned") == SYSTEM
    admit(DeploySpec(model="maker/tiny", adapters=["me/tuned"]), workspace, [])
    admit(tiny_training("maker/tiny", "a", lora_rank=4), workspace, [])
    for spec, key in (
        (MergeSpec(adapter="maker/tiny", name="a"), "missing_file.not_adapter"),
        (tiny_training("me/tuned", "a", method="full"), "invalid_option.continued"),
    ):
        assert refusal(admit, spec, workspace, []).key == key
    assert refusal(find, "me/tuned", workspace, "me/tuned", trust_remote_code=False).key == "missing_file.is_adapter"


def test_a_hub_adapter_cannot_lead_a_hosted_page_to_a_folder_that_is_not_allowed(published, remote, manager, base):
    published(base=str(base))
    remote.uploaded[ADAPTER_CONFIG] = json.dumps({"peft_type": "LORA", "base_model_name_or_path": str(base)}).encode()
    assert find("me/tuned", manager.workspace, trust_remote_code=False).weights == base
    Keys(manager.workspace).require(True)
    assert refusal(find, "me/tuned", manager.workspace, trust_remote_code=False).key == "not_allowed.path"


def test_a_published_adapter_is_merged_by_its_hub_id_and_held_to_its_reference(published, manager):
    published(with_reference=True)
    job = run(manager, MergeSpec(adapter="me/tuned", name="back", dtype="float32"))
    assert job.state.verdict == "pass" and job.state.report.tuning_kept > 0.99, job.log_tail()


@pytest.mark.slow
def test_a_published_adapter_serves_every_other_job_by_its_hub_id(published, manager):
    published(with_reference=True)
    assert tuneproof(manager, "chat", "me/tuned", "--prompt", "Where is my parcel?").stdout.strip()
    for spec in (
        VerifySpec(target="me/tuned"),
        tiny_training("me/tuned", "further", max_steps=20),
        EvalSpec(model="me/tuned", data=str(SAMPLE), limit=4),
        DeploySpec(model="maker/tiny", adapters=["me/tuned"]),
        DeploySpec(model="me/tuned", name="direct"),
    ):
        job = run(manager, spec)
        assert job.went_well, job.log_tail()
    assert read_card(manager.workspace.models / "further").started_from == "me/tuned"
    assert {route.name for route in routes.live(manager.workspace)} == {"tiny", "tuned", "direct"}
