"""Publish this checkout of Tuneproof as a Hugging Face Space.

Pushing the repository does not work: the hub refuses pictures that are not in its large-file store, and `hf upload`
skips the linked manual. So only what the app needs is sent, through the hub's API.
"""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware, SpaceInfo

from webui.core.fields import is_hub_id
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.kinds.publish.worker import upload_errors
from webui.system import keys
from webui.system.access import Access
from webui.system.hosting import PASSWORD

_PACKAGE = Path(__file__).parents[1]
_CHECKOUT = _PACKAGE.parent
_README = "README.md"
_BESIDE_PACKAGE = ("app.py", "requirements.txt", "pyproject.toml", "run.sh", "Dockerfile", "LICENSE")
_FILES_OF_ANY_APP = {"app.py", "Dockerfile", "index.html"}
_FILES_OF_TUNEPROOF = {"webui/system/hosting.py", "webui/hosting.py"}  # the second is where earlier uploads have it
_ABOUT = "# Tuneproof\n\nFine-tune, merge, chat with and deploy a language model, with every step checked.\n"


@dataclass(frozen=True)
class Published:
    url: str
    api_url: str | None


def _package_files() -> dict[str, Path]:
    files = {}
    for folder, subfolders, names in os.walk(_PACKAGE, followlinks=True):
        subfolders[:] = [name for name in subfolders if name != "__pycache__" and not name.startswith(".")]
        for name in names:
            if not name.startswith("."):
                path = Path(folder, name)
                files[path.relative_to(_CHECKOUT).as_posix()] = path
    return files


def _readme(sdk: str) -> bytes:
    """Returns a README with the front matter that tells the hub how to build and start the app."""
    own_readme = (_CHECKOUT / _README).read_text("utf-8")
    settings = yaml.safe_load(own_readme.split("---\n")[1])
    front_matter = yaml.safe_dump(settings | {"sdk": sdk}, sort_keys=False)
    return f"---\n{front_matter}---\n\n{_ABOUT}".encode()


def _file_names(space: SpaceInfo) -> list[str]:
    return [file.rfilename for file in space.siblings or ()]


def _require_usable(space: SpaceInfo, public: bool) -> None:
    names = set(_file_names(space))
    if names & _FILES_OF_ANY_APP and not names & _FILES_OF_TUNEPROOF:
        raise error("publish_failed.other_app", repo=space.id)
    if not (space.private or public):
        raise error("publish_failed.public", repo=space.id)
    if space.runtime and space.runtime.requested_hardware == SpaceHardware.ZERO_A10G:
        raise error("not_allowed.zero_gpu")


def publish_space(
    repo: str, workspace: Workspace, *, docker: bool, public: bool, show_secret: Callable[[str, str], object]
) -> Published:
    """Creates the Space, or updates it. A secret that it lacks is made and given to `show_secret` with its name."""
    if not is_hub_id(repo):
        raise error("invalid_option.repo", value=repo[:100])
    for name in (_README, *_BESIDE_PACKAGE):
        if not (_CHECKOUT / name).is_file():
            raise error("missing_file.checkout", folder=_CHECKOUT, file=name)
    sdk = "docker" if docker else "gradio"
    files: dict[str, Path | bytes] = {_README: _readme(sdk), **_package_files()}
    files |= {name: _CHECKOUT / name for name in _BESIDE_PACKAGE}
    api = HfApi(token=Access.of(workspace).upload_token)
    with upload_errors(repo):
        url = api.create_repo(repo, repo_type="space", space_sdk=sdk, private=not public, exist_ok=True)
        space = api.space_info(repo)
        _require_usable(space, public)

        # Before the code, so that the app never starts without them. The hub won't show a secret again.
        existing_secrets = api.get_space_secrets(repo)
        new_secrets = {PASSWORD: secrets.token_urlsafe(12), keys.VARIABLE: keys.new_key()}
        for name, value in new_secrets.items():
            if name not in existing_secrets:
                api.add_space_secret(repo, name, value)
                show_secret(name, value)

        earlier_code = [name for name in _file_names(space) if name.startswith("webui/")]
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        deletions = [CommitOperationDelete(name) for name in earlier_code if name not in files]
        api.create_commit(repo, [*additions, *deletions], repo_type="space", commit_message="Upload Tuneproof")
    api_url = f"{space.host}/v1" if space.host else None
    return Published(str(url), api_url)
