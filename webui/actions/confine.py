"""On a hosted page, what is typed reaches only the folders and hosts that the owner allowed."""

import os
from pathlib import Path

from webui.core.fields import Options, flag, is_hub_id, is_url
from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.data.dataset import SAMPLE, STARTERS
from webui.data.options import DataOptions
from webui.data.sources import opening
from webui.system.hosting import Hosting, host_name
from webui.training.grpo.rewards import parse_reward

_QUOTED_CHARACTERS = 200


def _require_allowed_host(address: str, hosting: Hosting) -> None:
    host = host_name(address.strip())
    if host not in hosting.url_hosts:
        raise error("not_allowed.host", host=host)


def _is_allowed_path(text: str, hosting: Hosting, workspace: Workspace) -> bool:
    try:
        path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111 (Path's version raises on an unknown user)
    except (OSError, ValueError, RuntimeError):
        return False
    is_bare_name = "/" not in text and text[:1] not in ".~"
    if (is_bare_name or is_hub_id(text)) and not os.path.lexists(path):  # a name, and no file that is called so
        return True
    is_checkpoint = path.parent.name == "checkpoints" and path.parent.parent.parent == workspace.jobs
    roots = (workspace.models, workspace.datasets, SAMPLE, STARTERS, *hosting.folders)
    return is_checkpoint or any(path.is_relative_to(root) for root in roots)


def _require_allowed_place(text: str, hosting: Hosting, workspace: Workspace) -> None:
    if is_url(text.strip()):
        _require_allowed_host(text, hosting)
        return
    for spelling in {text, text.strip()}:  # some readers strip it, and some don't
        if not _is_allowed_path(spelling, hosting, workspace):
            raise error("not_allowed.path", path=spelling[:_QUOTED_CHARACTERS])


def _places(options: Options, workspace: Workspace) -> list[str]:
    """Returns every path, hub id or URL that the options name."""
    workspace_models = workspace.model_names()
    places = [model for model in options.texts_holding("model") if model not in workspace_models]
    places += options.texts_holding("path")
    for source in options.texts_holding("source"):
        assert isinstance(options, DataOptions)
        places.append(opening.mixed_in(options, source).data)
    return places


def confine(options: Options, hosting: Hosting, workspace: Workspace) -> None:
    """Raises if the page is hosted and the options would run code, or reach a place, that was not allowed."""
    if not hosting.is_hosted:
        return
    if not hosting.runs_code:
        for field in options.options():
            if options.facts(field).holds == "code" and getattr(options, field):
                raise error("not_allowed.code", option=flag(field))
    for reward in map(parse_reward, options.texts_holding("reward")):
        if reward.sort == "file":
            if not hosting.runs_code:
                raise error("not_allowed.code", option=flag("reward"))
            _require_allowed_place(reward.argument, hosting, workspace)
    for address in options.texts_holding("host"):
        _require_allowed_host(address, hosting)
    for place in _places(options, workspace):
        _require_allowed_place(place, hosting, workspace)
