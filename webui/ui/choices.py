"""The models and the files that the drop-downs offer, as (label, value)."""

import time

from webui.actions.chats import deployments, following_redeploys
from webui.core.fields import is_hub_id
from webui.core.i18n import Translator
from webui.data import corrections
from webui.models.catalog import CATALOG
from webui.models.folder import Card, is_adapter
from webui.models.locate import cards, local_folder
from webui.models.origins import find_parent
from webui.ui.context import Context

Choices = list[tuple[str, str]]

_LISTED_FILES = 50


def _sort_of_model(card: Card, is_an_adapter: bool, words: Translator) -> str:
    if card.export:
        return card.export.upper()
    if is_an_adapter:
        return words("ui.model.adapter")
    if card.adapter or card.combined:
        return words("ui.model.merged")
    return words("ui.choice.full")


def made_here(context: Context, *, only_adapters: bool = False, with_exports: bool = True) -> Choices:
    """Returns the workspace's models."""
    workspace = context.manager.workspace
    models = []
    for name, card in cards(workspace).items():
        is_an_adapter = is_adapter(workspace.models / name)
        is_unwanted_export = bool(card.export) and not with_exports
        if not is_an_adapter and (only_adapters or is_unwanted_export):
            continue
        label = f"{name} · {_sort_of_model(card, is_an_adapter, context.words)}"
        if card.verdict == "fail":
            label += f" · {context.words('ui.headline.fail')}"
        models.append((label, name))
    return models


def suggested(context: Context) -> Choices:
    models = []
    for entry in CATALOG:
        _, _, name = entry.id.partition("/")
        note = context.words(f"ui.catalog.{entry.note}")
        models.append((f"{name} · {note}", entry.id))
    return models


def saved_data(context: Context) -> Choices:
    files = []
    for file in corrections.saved(context.manager.workspace)[:_LISTED_FILES]:
        changed = time.strftime("%m-%d %H:%M", time.localtime(file.stat().st_mtime))
        files.append((f"{file.name} · {changed}", str(file)))
    return files


def deployed(context: Context) -> Choices:
    note = context.words("ui.model.deployed")
    return [(f"{job.name} · {note}", job.id) for job in deployments(context.manager) if job.serving]


def _bases(context: Context) -> Choices:
    """Returns the bases of the workspace's models, and then the suggested models, each once."""
    workspace = context.manager.workspace
    used = []
    for name, card in cards(workspace).items():
        if card.base and is_hub_id(card.base):
            used.append(card.base)
        elif card.base and (folder := find_parent(card.base, workspace.models / name, card, workspace)):
            used.append(str(folder))
    bases = dict.fromkeys(used + [entry.id for entry in CATALOG])
    note = context.words("ui.model.base")
    return [(f"{base.rpartition('/')[2]} · {note}", base) for base in bases]


def for_chat(context: Context) -> Choices:
    if context.is_visitor:
        return deployed(context)
    return deployed(context) + made_here(context) + _bases(context)


def teachers(context: Context) -> Choices:
    return deployed(context) + made_here(context) + suggested(context)


def values(choices: Choices) -> list[str]:
    return [value for _, value in choices]


def still_there(model: str | None, context: Context) -> str | None:
    """Returns what a chosen model has become: itself, the deployment that replaced it, or None if it is gone."""
    if not model or "/" in model:  # a path, a hub id or a URL, which the user typed
        return model
    manager = context.manager
    if local_folder(model, manager.workspace) or any(job.name == model for job in deployments(manager)):
        return model
    is_deployment_id = bool(manager.store.among("deploy", [model]))
    return following_redeploys(model, manager) if is_deployment_id else None


def keep_or_first(model: str | None, choices: Choices, context: Context) -> str | None:
    return still_there(model, context) or next(iter(values(choices)), None)
