"""A stand-in for the hub and for ModelScope, as their own clients use them."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

COMMIT = "c0ffee" + "0" * 34
UPLOAD_COMMIT = "decade" + "0" * 34
WEIGHTS = "model.safetensors"


class Hub:
    """A repository of the owner `me` holds what was uploaded. Any other holds `files`."""

    def __init__(self, files):
        self.files = files
        self.uploaded = {}
        self.large_files = {}  # by digest, until a commit names them
        self.asked = []
        self.token = None
        self.private = None  # until the repository is created
        self.secrets = {}
        self.hardware = "cpu-basic"
        self.refusal = None  # the answer to every request
        self.damages = False
        self.largest_response = None

    def answer(self, method, path, headers, body):
        place, query = urlsplit(path).path, parse_qs(urlsplit(path).query)
        self.asked.append((method, place, headers.get("range")))
        if self.refusal:
            return self.refusal
        if self.token and headers.get("authorization") != f"Bearer {self.token}" and "/lfs-upload/" not in place:
            return 401, {"x-error-code": "GatedRepo"}, {}
        files, commit = (self.uploaded, UPLOAD_COMMIT) if "/me/" in place else (self.files, COMMIT)
        if place.endswith("/repo/files"):
            return 200, {}, {"Data": {"Files": [modelscope_record(name, files[name]) for name in files]}}
        if "/resolve/" in place or "FilePath" in query:
            name = query.get("FilePath", [place.rpartition("/")[2]])[0]
            if name not in files:
                return 404, {"x-error-code": "EntryNotFound", "x-repo-commit": commit}, {}
            return self.file(method, name, files[name], commit, headers.get("range"))
        if place.endswith("/secrets"):
            if method == "POST":
                self.secrets[json.loads(body)["key"]] = json.loads(body)["value"]
            return 200, {}, {name: {} for name in self.secrets}
        asked_about = re.fullmatch(r"/api/(?:models|datasets|spaces)/([^/]+/[^/]+)(?:/revision/\w+)?", place)
        if asked_about:
            return 200, {}, self.about(asked_about[1], files, commit)
        return self.upload(place, body)

    def about(self, repo, files, commit):
        return {
            "id": repo,
            "sha": commit,
            "private": self.private,
            "siblings": [{"rfilename": name, "size": len(content)} for name, content in files.items()],
            "host": "https://me-app.hf.space",
            "runtime": {"stage": "BUILDING", "hardware": {"requested": self.hardware}},
        }

    def file(self, method, name, content, commit, wanted):
        about = {"x-repo-commit": commit, "etag": hashlib.sha256(content).hexdigest()}
        status = 200
        if wanted:
            first, _, last = wanted.removeprefix("bytes=").partition("-")
            last = int(last or len(content) - 1)
            about["content-range"] = f"bytes {first}-{last}/{len(content)}"
            status, content = 206, content[int(first) : last + 1]
        if method == "GET" and self.largest_response and len(content) > self.largest_response:
            return 400, {}, {}
        return status, about, content[::-1] if self.damages and name == WEIGHTS else content

    def upload(self, place, body):
        if place == "/api/repos/create":
            asked, existed = json.loads(body), self.private is not None
            if not existed:
                self.private = asked.get("visibility") == "private" or asked.get("private", False)
            prefix = "spaces/" if asked.get("type") == "space" else ""
            return 409 if existed else 200, {}, {"url": f"{self.url}/{prefix}me/{asked['name']}"}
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
            self.large_files[place.rpartition("/")[2]] = body
            return 200, {}, {}
        if "/commit/" in place:
            for line in map(json.loads, body.splitlines()):
                value = line["value"]
                if line["key"] == "deletedFile":
                    del self.uploaded[value["path"]]
                elif line["key"] != "header":
                    self.uploaded[value["path"]] = (
                        self.large_files[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                    )
            return 200, {}, {"commitUrl": f"{self.url}/me/tuned/commit/{UPLOAD_COMMIT}", "commitOid": UPLOAD_COMMIT}
        return 404, {}, {}  # no listing of a revision's files, as on some mirrors


def modelscope_record(name, content):
    digest = hashlib.sha256(content).hexdigest()
    return {"Path": name, "Type": "blob", "Size": len(content), "Sha256": digest, "Revision": COMMIT}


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
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield stand_in
        server.shutdown()
