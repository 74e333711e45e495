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
from webui.models.download import Progress, Remote, download

PREFIX = "modelscope-"  # of a revision. Its commits are not the hub's, even where the files are the same.


def _root(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / "modelscope" / repo.replace("/", "--")


def folder_of(repo: str, revision: str | None) -> Path | None:
    latest = _root(repo) / "latest"
    revision = revision or (latest.read_text("utf-8") if latest.exists() else None)
    return _root(repo) / revision if revision else None


def api_of(repo: str) -> str:
    return f"{os.environ.get('MODELSCOPE_ENDPOINT', 'https://modelscope.cn').rstrip('/')}/api/v1/models/{repo}/repo"


def _asked(revision: str | None) -> str:
    return (revision or "master").removeprefix(PREFIX)


def listing(repo: str, revision: str | None) -> list[dict[str, Any]]:
    """Returns ModelScope's record of each file. There is at least one."""
    query = {"Revision": _asked(revision)}
    answer = httpx.get(f"{api_of(repo)}/files", params=query, follow_redirects=True, timeout=30)
    if answer.status_code in (401, 403, 404):
        raise error("model_unavailable.modelscope", model=repo)
    try:
        files = [each for each in answer.raise_for_status().json()["Data"]["Files"] if each["Type"] == "blob"]
    except (ValueError, LookupError, TypeError) as cause:
        raise error("model_unavailable.modelscope", model=repo) from cause
    if not files:
        raise error("model_unavailable.modelscope", model=repo)
    return files


def fetch(repo: str, revision: str | None, is_wanted: Callable[[str], bool], progress: Progress | None) -> Path:
    api = api_of(repo)
    listed = listing(repo, revision)
    newest = max(listed, key=lambda each: each.get("CommittedDate", 0)).get("Revision", "")
    commit = newest if revision is None and re.fullmatch(r"[0-9a-f]{7,64}", newest) else _asked(revision)
    files = [
        Remote(name, f"{api}?{urlencode({'Revision': commit, 'FilePath': name})}", each["Size"], each.get("Sha256"))
        for each in listed
        if re.fullmatch(r"\w[\w.-]*", name := each["Path"]) and is_wanted(name)
    ]
    download(files, folder := _root(repo) / (PREFIX + commit), {}, progress)
    if revision is None:
        write_text(_root(repo) / "latest", folder.name)
    return folder
