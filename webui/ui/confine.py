"""On a hosted page, what is typed reaches only the folders and hosts that the owner allowed."""

import os
from pathlib import Path

from webui.core.fields import Options, flag, is_hub_id, is_url
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data import sources
from webui.data.dataset import SAMPLE
from webui.data.options import DataOptions
from webui.system.hosting import Hosting, host_name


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
    for field in options.options():
        runs_code = options.facts(field).holds == "code" and getattr(options, field)
        if runs_code and not hosting.runs_code:
            raise error("not_allowed.code", option=flag(field))
    for address in options.texts_holding("host"):
        _require_host(address, hosting)
    workspace_models = workspace.model_names()
    places = [model for model in options.texts_holding("model") if model not in workspace_models]
    places += options.texts_holding("path")
    for source in options.texts_holding("source"):
        assert isinstance(options, DataOptions)
        places.append(sources.mixed_in(options, source).data)
    for each in places:
        _require_place(each, hosting, workspace)
