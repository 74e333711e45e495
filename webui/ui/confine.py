"""On a hosted page, what is typed reaches only the folders and hosts that the owner allowed."""

import os
from pathlib import Path

from webui.data import sources
from webui.data.dataset import SAMPLE
from webui.fields import Options, flag, is_hub_id, is_url
from webui.hosting import Hosting, host_name
from webui.problems import error
from webui.specs import DataOptions
from webui.workspace import Workspace

_PLACES = ("model", "base", "adapter", "adapters", "target", "data")
_HOSTS = ("judge_url", "mirror", "rendezvous", "image_hosts")
_CODE = ("trust_remote_code", "engine_flags")  # an engine's flags can name any file, and load plug-ins


def _values(options: Options, names: tuple[str, ...]) -> list[str]:
    found = (getattr(options, name, None) for name in names)
    return [each for value in found for each in (value if isinstance(value, list) else [value]) if each]


def _require_host(address: str, hosting: Hosting) -> None:
    if (name := host_name(address.strip())) not in hosting.url_hosts:
        raise error("not_allowed.host", host=name)


def _require_place(text: str, hosting: Hosting, workspace: Workspace) -> None:
    if is_url(text.strip()):
        return _require_host(text, hosting)
    roots = (workspace.models, workspace.datasets, SAMPLE, *hosting.folders)
    for each in {text, text.strip()}:  # some readers strip it, and some don't
        try:
            path = Path(os.path.expanduser(each)).resolve()  # noqa: PTH111 (Path's version raises on an unknown user)
        except (OSError, ValueError, RuntimeError):
            raise error("not_allowed.path", path=each[:200]) from None
        is_name = ("/" not in each and each[:1] not in ".~") or is_hub_id(each)
        is_checkpoint = path.parent.name == "checkpoints" and path.parent.parent.parent == workspace.jobs
        if not ((is_name and not os.path.lexists(path)) or is_checkpoint or any(map(path.is_relative_to, roots))):
            raise error("not_allowed.path", path=each[:200])
    return None


def confine(options: Options, hosting: Hosting, workspace: Workspace) -> None:
    if not hosting.is_hosted:
        return
    if not hosting.runs_code and (name := next((each for each in _CODE if getattr(options, each, None)), None)):
        raise error("not_allowed.code", option=flag(name))
    for address in _values(options, _HOSTS):
        _require_host(address, hosting)
    known = workspace.model_names()
    places = [each for name in _PLACES for each in _values(options, (name,)) if name == "data" or each not in known]
    places += [name for name, _ in getattr(options, "parts", ()) if name not in known]
    if isinstance(options, DataOptions):
        places += [sources.mixed_in(options, each).data for each in _values(options, ("mix", "eval_data"))]
    for each in places:
        _require_place(each, hosting, workspace)
