"""Checks of the inputs that several kinds of job take. Each returns its input in a form that holds in any folder."""

import shlex
from urllib.parse import urlsplit

from webui.core.fields import is_plain_url
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace
from webui.data import dataset
from webui.data.options import DataOptions
from webui.data.sources.opening import with_absolute_paths
from webui.models.folder import ONNX, gguf_in, is_adapter, require_loadable
from webui.models.locate import canonical_name, local_folder, settings_folder
from webui.models.provenance.origins import local_base
from webui.system.devices import list_devices


def check_devices(asked: str) -> None:
    known = {device.id: device for device in list_devices()}
    named = asked.split(",")
    are_several = len(named) > 1
    are_cards = all(name.startswith("cuda") for name in named)
    if not set(named) <= set(known) or (are_several and not are_cards):
        raise error("invalid_option.device", value=asked, known=", ".join(known))
    slices = [name for name in named if known[name].is_slice]
    if slices and are_several:
        raise error("invalid_option.slice", device=slices[0])


def checked_data(data: str | None) -> str | None:
    if data is None:
        return None
    options = DataOptions(data=data)
    dataset.read_beginning(options)
    return str(with_absolute_paths(options)["data"])


def checked_model(model: str, workspace: Workspace) -> str:
    """Checks a model that will be loaded as it stands. An adapter whose base has been replaced is refused."""
    model = canonical_name(model, workspace)
    folder = local_folder(model, workspace)
    if folder and is_adapter(folder):
        require_loadable(folder)
        try:
            local_base(folder, workspace)
        except ProblemError as failure:
            if failure.problem.code == "wrong_base":  # the job reports anything else
                raise
    return model


def checked_adapter(adapter: str, workspace: Workspace) -> str:
    adapter = canonical_name(adapter, workspace)
    folder = settings_folder(adapter, workspace)
    if not is_adapter(folder):
        raise error("missing_file.not_adapter", model=adapter)
    require_loadable(folder)
    return adapter


def checked_base(base: str | None, workspace: Workspace, may_be_adapter: bool = False) -> str | None:
    if base is None:
        return None
    base = canonical_name(base, workspace)
    folder = local_folder(base, workspace)
    if folder is None:
        return base
    if is_adapter(folder) and not may_be_adapter:
        raise error("missing_file.is_adapter", model=base)
    if gguf_in(folder) or (folder / ONNX).exists():
        raise error("missing_file.exported", model=base)
    return base


def checked_url(url: str) -> str:
    """A URL without a path gets /v1."""
    if not is_plain_url(url):  # the message leaves the URL out: it may hold a secret
        raise error("invalid_option.url")
    has_path = bool(urlsplit(url).path.strip("/"))
    url = url.rstrip("/")
    return url if has_path else f"{url}/v1"


def split_flags(flags: str | None) -> list[str]:
    """Returns the words of another program's flags, as a shell would split them."""
    try:
        return shlex.split(flags or "")
    except ValueError as cause:
        raise error("invalid_option.quoting", cause=cause) from None


def require_distinct(names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise error("name_taken.twice", name=name)
