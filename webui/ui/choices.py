"""The models and the files that the drop-downs offer, as (label, value)."""

import time
from pathlib import Path
from typing import Any

import gradio as gr

from webui.actions.chats import deployments, following_redeploys
from webui.core.fields import is_hub_id
from webui.data import corrections
from webui.models.catalog import CATALOG
from webui.models.folder import is_adapter
from webui.models.locate import local_folder, stored_cards
from webui.models.provenance.origins import find_parent
from webui.ui.context import Context
from webui.ui.views.models import sort_of_model

Choices = list[tuple[str, str]]

_LISTED_FILES = 50


def made_here(context: Context, *, only_adapters: bool = False, with_exports: bool = True) -> Choices:
    """Returns the workspace's models."""
    workspace = context.manager.workspace
    models = []
    for name, card in stored_cards(workspace).items():
        is_an_adapter = is_adapter(workspace.models / name)
        is_unwanted_export = bool(card.export) and not with_exports
        if not is_an_adapter and (only_adapters or is_unwanted_export):
            continue
        label = f"{name} · {sort_of_model(card, is_an_adapter, context.words)}"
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


def saved_data(context: Context, blank: str | None = None, first: Path | None = None) -> Choices:
    """Returns the newest data files, after the choice of none if that has a label."""
    choices = [(context.words(blank), "")] if blank else []
    newest = corrections.saved(context.manager.workspace)[:_LISTED_FILES]
    for file in dict.fromkeys([first, *newest] if first else newest):
        changed = time.strftime("%m-%d %H:%M:%S", time.localtime(file.stat().st_mtime))
        choices.append((f"{file.name} · {changed}", str(file)))
    return choices


def deployed(context: Context) -> Choices:
    note = context.words("ui.model.deployed")
    return [(f"{job.name} · {note}", job.id) for job in deployments(context.manager) if job.serving]


def _bases(context: Context) -> Choices:
    """Returns the bases of the workspace's models, and then the suggested models, each once."""
    workspace = context.manager.workspace
    used = []
    by_base = {  # one model for each, as looking for a base takes time
        (card.base, card.parent_weights.get(card.base or "")): (name, card)
        for name, card in stored_cards(workspace).items()
    }
    for name, card in by_base.values():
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


def listing(choices: Choices, model: str | None, context: Context) -> Any:
    """Returns the update that gives a drop-down these choices. It keeps its model if that is still there."""
    return gr.update(choices=choices, value=still_there(model, context) or next(iter(values(choices)), None))
