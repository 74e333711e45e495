"""Which weights a workspace has downloaded. The cache is shared with other programs, so it deletes no others."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from webui.core.workspace import Workspace, write_text
from webui.models.folder import is_adapter
from webui.models.remote import hub
from webui.models.remote.download import Progress
from webui.models.stored.tensors import weight_files
from webui.system.access import Access

_FOLDER = "downloads"


def _record(repo: str, revision: str, workspace: Workspace) -> Path:
    return workspace.root / _FOLDER / quote(f"{repo}@{revision}", safe="")


def fetch(repo: str, revision: str | None, workspace: Workspace, progress: Progress | None) -> Path:
    access = Access.of(workspace)
    earlier = hub.cached(repo, revision, access)
    folder = hub.fetch(repo, revision, access, progress)
    if folder != earlier and not is_adapter(folder):
        record = _record(repo, folder.name, workspace)
        with suppress(OSError):  # they then count as another program's
            record.parent.mkdir(exist_ok=True)
            write_text(record, "", lasting=False)
    return folder


def recorded(workspace: Workspace) -> list[tuple[str, str]]:
    """Returns the repository and the revision of each."""
    names = (unquote(record.name).partition("@") for record in sorted(workspace.root.glob(f"{_FOLDER}/[!.]*")))
    return [(repo, revision) for repo, _, revision in names]


def delete(repo: str, folder: Path, workspace: Workspace) -> None:
    """Deletes a revision's weights. Its files are links, and what another revision links to as well stays."""
    shared = {link.resolve() for other in folder.parent.iterdir() if other != folder for link in other.rglob("*")}
    for name in weight_files(folder):
        content = (folder / name).resolve()
        (folder / name).unlink(missing_ok=True)
        if content not in shared:
            content.unlink(missing_ok=True)
    _record(repo, folder.name, workspace).unlink(missing_ok=True)
