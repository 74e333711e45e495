"""The models that the drop-downs offer, as (label, value)."""

import time

from webui.actions.chats import deployments
from webui.data import corrections
from webui.models.catalog import CATALOG
from webui.models.folder import is_adapter
from webui.models.locate import cards
from webui.ui.widgets import Context

Choices = list[tuple[str, str]]


def made_here(context: Context, adapters: bool = True, whole: bool = True, exports: bool = True) -> Choices:
    words, found = context.words, []
    for name, card in cards(context.manager.workspace).items():
        adapter = is_adapter(context.manager.workspace.models / name)
        if adapters if adapter else whole and (exports or not card.export):
            kind = "ui.model.merged" if card.adapter or card.combined else "ui.choice.full"
            notes = [card.export.upper() if card.export else words("ui.model.adapter" if adapter else kind)]
            notes += [words("ui.headline.fail")] * (card.verdict == "fail")
            found.append((" · ".join([name, *notes]), name))
    return found


def suggested(context: Context) -> Choices:
    return [(f"{each.id.partition('/')[2]} · {context.words('ui.catalog.' + each.note)}", each.id) for each in CATALOG]


def saved_data(context: Context) -> Choices:
    files = corrections.saved(context.manager.workspace)[:50]
    return [
        (f"{each.name} · {time.strftime('%m-%d %H:%M', time.localtime(each.stat().st_mtime))}", str(each))
        for each in files
    ]


def deployed(context: Context) -> Choices:
    label = context.words("ui.model.deployed")
    return [(f"{job.name} · {label}", job.id) for job in deployments(context.manager) if job.serving]


def for_chat(context: Context) -> Choices:
    words = context.words
    if context.is_visitor:
        return deployed(context)
    bases = dict.fromkeys(
        [
            *filter(None, (card.base for card in cards(context.manager.workspace).values())),
            *(each.id for each in CATALOG),
        ]
    )
    return (
        deployed(context)
        + made_here(context)
        + [(f"{base.rpartition('/')[2]} · {words('ui.model.base')}", base) for base in bases]
    )


def keep_or_first(value: str | None, choices: Choices) -> str | None:
    return value or next((each for _, each in choices), None)
