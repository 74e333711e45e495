"""Public models from ModelScope, kept beside the hub's cache with a folder for each commit."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
from huggingface_hub import constants

from webui.core.problems import error
from webui.core.workspace import write_text
from webui.models.remote.download import Progress, RemoteFile, download

PREFIX = "modelscope-"  # of a revision. Its commits are not the hub's, even where the files are the same.
_LATEST = "latest"  # a file that names the revision that was last found to be the newest


def _root(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / "modelscope" / repo.replace("/", "--")


def folder_of(repo: str, revision: str | None) -> Path | None:
    """Returns where this revision is cached, or else the latest one, if any is known. The folder may not exist."""
    latest = _root(repo) / _LATEST
    if not revision and latest.exists():
        revision = latest.read_text("utf-8")
    return _root(repo) / revision if revision else None


def api_of(repo: str) -> str:
    endpoint = os.environ.get("MODELSCOPE_ENDPOINT", "https://modelscope.cn").rstrip("/")
    return f"{endpoint}/api/v1/models/{repo}/repo"


def _api_revision(revision: str | None) -> str:
    return (revision or "master").removeprefix(PREFIX)


def listing(repo: str, revision: str | None) -> list[dict[str, Any]]:
    """Returns ModelScope's record of each file. There is at least one."""
    query = {"Revision": _api_revision(revision)}
    response = httpx.get(f"{api_of(repo)}/files", params=query, follow_redirects=True, timeout=30)
    if response.status_code in (401, 403, 404):
        raise error("model_unavailable.modelscope", model=repo)
    response.raise_for_status()
    try:
        entries = response.json()["Data"]["Files"]
        files = [entry for entry in entries if entry["Type"] == "blob"]
    except (ValueError, LookupError, TypeError) as cause:
        raise error("model_unavailable.modelscope", model=repo) from cause
    if not files:
        raise error("model_unavailable.modelscope", model=repo)
    return files


def _commit(files: list[dict[str, Any]], revision: str | None) -> str:
    """Returns the commit to download: the one that was asked for, or else the one that last changed a file."""
    newest_file = max(files, key=lambda file: file.get("CommittedDate", 0))
    newest_commit = newest_file.get("Revision", "")
    if revision is None and re.fullmatch(r"[0-9a-f]{7,64}", newest_commit):
        return newest_commit
    return _api_revision(revision)


def fetch(repo: str, revision: str | None, is_wanted: Callable[[str], bool], progress: Progress | None) -> Path:
    """Downloads the wanted files at the top of a repository, and returns their folder."""
    files = listing(repo, revision)
    commit = _commit(files, revision)
    remotes = []
    for file in files:
        name = file["Path"]
        is_plain_name = re.fullmatch(r"\w[\w.-]*", name)  # the server's answer must not lead out of the folder
        if is_plain_name and is_wanted(name):
            query = urlencode({"Revision": commit, "FilePath": name})
            remotes.append(RemoteFile(name, f"{api_of(repo)}?{query}", file["Size"], file.get("Sha256")))
    folder = _root(repo) / (PREFIX + commit)
    download(remotes, folder, headers={}, progress=progress)
    if revision is None:
        write_text(_root(repo) / _LATEST, folder.name)
    return folder
