"""Upload a result to the hub, with a model card. Unless asked for, nothing that quotes the user's data goes along."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo
from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError

from webui.core.events import Run
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.kinds.publish.kind import PublishResult
from webui.kinds.publish.model_card import model_card
from webui.kinds.publish.spec import PublishSpec
from webui.models.folder import CARD, REFERENCE, read_card
from webui.models.locate import local_folder
from webui.system.access import Access

_README = "README.md"
_MODEL_FILE_PREFIXES = ("model", "adapter_", "config.json", REFERENCE)
_MAX_CAUSE_CHARACTERS = 300


def publish(spec: PublishSpec, run: Run) -> None:
    folder = local_folder(spec.model, run.workspace)
    if folder is None:
        raise error("model_unavailable.nowhere", model=spec.model)
    run.events.phase("uploading")
    api = HfApi(token=Access.of(run.workspace).token)
    additions = _additions(spec, folder, run.workspace)
    with upload_errors(spec.repo):
        url = api.create_repo(spec.repo, private=not spec.public, exist_ok=True)
        repository = api.model_info(spec.repo)
        if not repository.private and not spec.public:
            raise error("publish_failed.public", repo=spec.repo, action=spec.changed(public=True))
        deletions = _deletions(repository, additions)
        api.create_commit(spec.repo, [*additions, *deletions], commit_message="Upload from Tuneproof")
    run.events.result(PublishResult(published=str(url)))


def _additions(spec: PublishSpec, folder: Path, workspace: Workspace) -> list[CommitOperationAdd]:
    """Returns the folder's files, with a README and a Tuneproof card that are written for the public."""
    withheld = {_README, CARD}
    if not spec.with_reference:
        withheld.add(REFERENCE)
    additions = []
    for file in sorted(folder.iterdir()):
        if file.is_file() and not file.name.startswith(".") and file.name not in withheld:
            additions.append(CommitOperationAdd(file.name, file))
    additions.append(CommitOperationAdd(_README, model_card(spec, folder, workspace).encode()))
    card = read_card(folder).for_elsewhere()
    if not spec.with_reference:
        card.system = None  # it is the user's data too
    additions.append(CommitOperationAdd(CARD, card.model_dump_json(indent=2).encode()))
    return additions


def _deletions(repository: ModelInfo, additions: list[CommitOperationAdd]) -> list[CommitOperationDelete]:
    """Returns the model files of an earlier upload that this one does not overwrite.

    Left there, its shards or its adapter would be loaded in place of the new weights, and its reference would be used
    to check them.
    """
    overwritten = {addition.path_in_repo for addition in additions}
    deletions = []
    for file in repository.siblings or ():
        name = file.rfilename
        is_model_file = "/" not in name and name.startswith(_MODEL_FILE_PREFIXES)
        if is_model_file and name not in overwritten:
            deletions.append(CommitOperationDelete(name))
    return deletions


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
    except httpx2.HTTPError as cause:
        raise error("publish_failed.network", repo=repo, cause=type(cause).__name__) from cause
