"""Upload a result to the hub, with a model card. Unless asked for, no row of the user's goes along."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalTokenNotFoundError

from webui.core.events import Run
from webui.core.log import log
from webui.core.problems import error, warning
from webui.core.workspace import read_json
from webui.kinds.publish.kind import PublishResult
from webui.kinds.publish.model_card import model_card
from webui.kinds.publish.spec import PublishSpec
from webui.models import reference_files
from webui.models.folder import ADAPTER_CONFIG, CARD, CONFIG, MODELFILE, REFERENCE, read_card, settings_files
from webui.models.locate import local_folder, own_files
from webui.models.prompting.system_prompt import system_of, template_files
from webui.models.stored.tensors import INDEX
from webui.system.access import Access

_README = "README.md"
_CARD_BESIDE_README = "tuneproof-card.md"
_WEIGHT_PATTERNS = ("*.safetensors", INDEX, "*.gguf", "*.onnx", "*.onnx?data")
_OTHER_MODEL_FILES = (ADAPTER_CONFIG, MODELFILE, "run_onnx.py", "recipe.yaml")
_WITH_PATHS = (CONFIG, ADAPTER_CONFIG, "tokenizer_config.json", REFERENCE)
_PATH_KEY = re.compile(r"base|.*name_or_path|.*_file")
_LOADED_BY_TRANSFORMERS = re.compile(
    r"(adapter_)?(config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?)",
)
_MAX_CAUSE_CHARACTERS = 300


def publish(spec: PublishSpec, run: Run) -> None:
    folder = local_folder(spec.model, run.workspace)
    if folder is None:
        raise error("model_unavailable.nowhere", model=spec.model)
    run.events.phase("uploading")
    api = HfApi(token=Access.of(run.workspace).upload_token)
    contents = _contents(spec, folder, run)
    card = _signed(model_card(spec, folder, run.workspace).encode())
    with upload_errors(spec.repo):
        url = api.create_repo(spec.repo, private=not spec.public, exist_ok=True)
        repository = api.model_info(spec.repo)
        if not repository.private and not spec.public:
            raise error("publish_failed.public", repo=spec.repo, action=spec.changed(public=True))
        if repository.private and spec.public:  # making it public would show its earlier uploads too
            raise error("publish_failed.private", repo=spec.repo, action=spec.changed(public=False))

        present = {file.rfilename for file in repository.siblings or ()}
        stale = _stale_files(present, set(contents))
        lost = sorted(stale | (present & contents.keys()))
        if lost and CARD not in present and not spec.replace:
            raise error("publish_failed.occupied", repo=spec.repo, files=lost, action=spec.changed(replace=True))
        keeps_readme = _README in present and not spec.replace and _is_readme_written(api, spec.repo)
        contents[_CARD_BESIDE_README if keeps_readme else _README] = card
        if not keeps_readme:
            stale |= present & {_CARD_BESIDE_README}

        additions = [CommitOperationAdd(name, content) for name, content in contents.items()]
        deletions = [CommitOperationDelete(name) for name in sorted(stale)]
        api.create_commit(spec.repo, [*additions, *deletions], commit_message="Upload from Tuneproof")
    if keeps_readme:
        run.events.problem(warning("publish_failed.readme", repo=spec.repo, file=_CARD_BESIDE_README))
    run.events.result(PublishResult(published=str(url)))


def _contents(spec: PublishSpec, folder: Path, run: Run) -> dict[str, Path | bytes]:
    """Returns the model's files by their names, with a Tuneproof card that is written for the public."""
    files = settings_files(folder)
    for pattern in (*_WEIGHT_PATTERNS, *_OTHER_MODEL_FILES):
        files.update(folder.glob(pattern))
    card = read_card(folder).for_elsewhere()
    card.system = system_of(own_files(folder)) if spec.has_system_prompt else None
    own: dict[str, Path | bytes] = {file.name: file for file in sorted(files)}
    own |= {name: text.encode() for name, text in template_files(folder, card.system).items()}
    if spec.with_reference and (reference := reference_files.find(folder, run.workspace)):
        own[REFERENCE] = reference
    contents = {name: _for_elsewhere(name, content) for name, content in own.items()}
    contents[CARD] = card.model_dump_json(indent=2).encode()
    if left_out := sorted({file.name for file in folder.glob("[!.]*")} - contents.keys()):
        log("not_uploaded", files=", ".join(left_out))
    return contents


def _for_elsewhere(name: str, content: Path | bytes) -> Path | bytes:
    if name not in _WITH_PATHS:
        return content
    stored = read_json(content) if isinstance(content, Path) else json.loads(content)
    public = _without_folders(stored)
    return content if public == stored else json.dumps(public, indent=2, ensure_ascii=False).encode()


def _without_folders(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings with only the last part of each path of this machine."""
    public = dict(settings)
    for key, value in settings.items():
        if isinstance(value, dict):
            public[key] = _without_folders(value)
        elif isinstance(value, str) and _PATH_KEY.fullmatch(key) and value.startswith(("/", "~", ".")):
            public[key] = Path(value).name
    return public


def _stale_files(present: set[str], uploaded: set[str]) -> set[str]:
    """Returns the files of an earlier upload that this one does not overwrite, and that would spoil it.

    Its shards or its adapter would be loaded in place of the new weights, and its reference would be used to check
    them. A GGUF file can lie beside either.
    """
    stale = {REFERENCE}
    if any(map(_LOADED_BY_TRANSFORMERS.fullmatch, uploaded)):
        stale.update(filter(_LOADED_BY_TRANSFORMERS.fullmatch, present))
    return (stale & present) - uploaded


def _signed(card: bytes) -> bytes:
    """Its last line shows later whether anyone has edited it."""
    return card + f"<!-- tuneproof {hashlib.sha256(card).hexdigest()} -->".encode()


def _is_readme_written(api: HfApi, repo: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        readme = Path(api.hf_hub_download(repo, _README, cache_dir=scratch)).read_bytes()
    card, _, _ = readme.rpartition(b"<!-- tuneproof ")
    return readme != _signed(card)


@contextmanager
def upload_errors(repo: str) -> Iterator[None]:
    """Turns the hub client's errors in the block into problems."""
    try:
        yield
    except LocalTokenNotFoundError as cause:
        raise error("publish_failed.token", repo=repo) from cause
    except HfHubHTTPError as cause:
        status = cause.response.status_code
        if status in (401, 403):
            raise error("publish_failed.token", repo=repo) from cause
        if cause.response.is_client_error and cause.server_message:  # such as a quota, or a plan that lacks Spaces
            raise error(
                "publish_failed.refused", repo=repo, cause=cause.server_message[:_MAX_CAUSE_CHARACTERS]
            ) from cause
        raise error("publish_failed.network", repo=repo, cause=status) from cause
    except (httpx2.HTTPError, EntryNotFoundError) as cause:
        raise error("publish_failed.network", repo=repo, cause=type(cause).__name__) from cause
