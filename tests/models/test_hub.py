"""Downloads and uploads, against stand-in servers that follow the two hubs' own clients."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from huggingface_hub import constants

from tests.support import codes, copy_models, run
from webui.models import access, hub
from webui.models.access import Access
from webui.models.locate import find, find_settings
from webui.problems import ProblemError
from webui.specs import HubOptions, PublishSpec

COMMIT, WEIGHTS = "c0ffee" + "0" * 34, "model.safetensors"


class Hub:
    def __init__(self, folder):
        self.files = {each.name: each.read_bytes() for each in folder.iterdir()}
        self.asked, self.uploaded, self.token, self.private, self.damages = [], {}, None, None, False

    def answer(self, method, path, headers, body):
        place, query = urlsplit(path).path, parse_qs(urlsplit(path).query)
        self.asked.append((method, place, headers.get("range")))
        if self.token and headers.get("authorization") != f"Bearer {self.token}" and "/lfs-upload/" not in place:
            return 401, {"x-error-code": "GatedRepo"}, {}
        if place.endswith("/repo/files"):
            listed = [
                {
                    "Path": name,
                    "Type": "blob",
                    "Size": len(each),
                    "Sha256": hashlib.sha256(each).hexdigest(),
                    "Revision": COMMIT,
                }
                for name, each in self.files.items()
            ]
            return 200, {}, {"Data": {"Files": listed}}
        if "/resolve/" in place or "FilePath" in query:
            return self.file(query.get("FilePath", [place.rpartition("/")[2]])[0], headers)
        return self.upload(place, headers, body)

    def file(self, name, headers):
        if name not in self.files:
            return 404, {"x-error-code": "EntryNotFound", "x-repo-commit": COMMIT}, {}
        content = self.files[name]
        about = {"x-repo-commit": COMMIT, "etag": hashlib.sha256(content).hexdigest()}
        if start := int(headers.get("range", "bytes=0-")[6:-1]):
            return 206, about | {"content-range": f"bytes {start}-{len(content) - 1}/{len(content)}"}, content[start:]
        return 200, about, content[::-1] if self.damages and name == WEIGHTS else content

    def upload(self, place, headers, body):
        if place == "/api/repos/create":
            existed = self.private is not None
            self.private = (
                self.private
                if existed
                else json.loads(body).get("visibility") == "private" or json.loads(body).get("private", False)
            )
            return 409 if existed else 200, {}, {"url": f"{self.url}/me/tuned"}
        if place == "/api/models/me/tuned":
            return (
                200,
                {},
                {
                    "id": "me/tuned",
                    "private": self.private,
                    "siblings": [{"rfilename": each} for each in self.uploaded],
                },
            )
        if place == "/api/validate-yaml":
            return 200, {}, {}
        if "/preupload/" in place:
            modes = [
                {
                    "path": each["path"],
                    "uploadMode": "lfs" if each["path"].endswith("tensors") else "regular",
                    "shouldIgnore": False,
                }
                for each in json.loads(body)["files"]
            ]
            return 200, {}, {"files": modes}
        if place.endswith("/objects/batch"):
            objects = [
                each | {"actions": {"upload": {"href": f"{self.url}/lfs-upload/{each['oid']}"}}}
                for each in json.loads(body)["objects"]
            ]
            return 200, {}, {"transfer": "basic", "objects": objects}
        if "/lfs-upload/" in place:
            self.files[place.rpartition("/")[2]] = body
            return 200, {}, {}
        if "/commit/" in place:
            for line in map(json.loads, body.splitlines()):
                value = line["value"]
                if line["key"] == "deletedFile":
                    del self.uploaded[value["path"]]
                elif line["key"] != "header":
                    self.uploaded[value["path"]] = (
                        self.files[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                    )
            return 200, {}, {"commitUrl": f"{self.url}/me/tuned/commit/{COMMIT}", "commitOid": COMMIT}
        return 404, {}, {}  # no file listing, as on some mirrors


@contextmanager
def serving(stand_in):
    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, content = stand_in.answer(self.command, self.path, self.headers, body)
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_POST = do_HEAD = do_PUT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        stand_in.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield stand_in
        server.shutdown()


@pytest.fixture
def remote(base, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    for name in ("HF_ENDPOINT", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with serving(Hub(base)) as made:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", made.url)
        yield made


@pytest.mark.parametrize("source", ["huggingface", "modelscope"])
def test_a_download_goes_on_where_it_stopped_is_pinned_and_then_works_offline(remote, manager, source):
    workspace, whole, seen = manager.workspace, remote.files[WEIGHTS], []
    access.remember(workspace, HubOptions(source=source, mirror=remote.url), None)
    folder = find_settings("maker/tiny", workspace).weights
    assert not (folder / WEIGHTS).exists()
    (folder / f".{WEIGHTS}.partial").write_bytes(whole[:1000])
    found = find("maker/tiny", workspace, trust_remote_code=False, progress=lambda *each: seen.append(each))
    assert (
        (found.weights / WEIGHTS).read_bytes() == whole and "bytes=1000-" in [each[2] for each in remote.asked] and seen
    )
    assert found.revision == "modelscope-" * (source == "modelscope") + COMMIT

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
    remote.token, workspace = "hf_secret", manager.workspace
    access.remember(workspace, HubOptions(mirror=remote.url), None)
    with pytest.raises(ProblemError, match="is gated"):
        find("maker/tiny", workspace, trust_remote_code=False)
    access.remember(workspace, HubOptions(mirror=remote.url), "hf_secret")
    assert find("maker/tiny", workspace, trust_remote_code=False).revision == COMMIT
    [holder] = [each for each in workspace.root.iterdir() if each.is_file() and b"hf_secret" in each.read_bytes()]
    assert holder.stat().st_mode & 0o777 == 0o600


def test_publishing_is_private_and_sends_a_card_and_nothing_that_quotes_the_data(remote, manager, trained, monkeypatch):
    folder, remote.token = copy_models(trained, manager, "tuned", "merged"), "hf_secret"
    for job in ("train-1", "merge-2"):
        (manager.workspace.jobs / job).symlink_to(trained.get(job).folder)
    for name, value in (("HF_ENDPOINT", remote.url), ("HF_HUB_DISABLE_XET", "1"), ("HF_TOKEN", "hf_wrong")):
        monkeypatch.setenv(name, value)
    spec = PublishSpec(model="merged", repo="me/tuned")
    assert run(manager, spec).state.problems[0].key == "publish_failed.token"

    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    remote.uploaded["adapter_config.json"] = b"of an earlier upload"
    job = run(manager, spec)
    assert (job.status, remote.private, job.state.published) == ("succeeded", True, f"{remote.url}/me/tuned"), (
        job.log_tail()
    )
    assert remote.uploaded[WEIGHTS] == (folder / WEIGHTS).read_bytes() and "adapter_config.json" not in remote.uploaded
    card = remote.uploaded["README.md"].decode()
    assert "| Learning rate | 0.01 |" in card and "**pass**, with 100% of the tuning kept" in card
    assert not [name for name, each in remote.uploaded.items() if b"customer's message" in each or b"my parcel" in each]
    assert "hf_secret" not in job.log.read_text() + (job.folder / "spec.json").read_text()

    remote.private, before = False, dict(remote.uploaded)
    job = run(manager, spec.changed(with_reference=True))
    assert (codes(job), remote.uploaded) == (["publish_failed"], before) and job.state.problems[0].action.public
