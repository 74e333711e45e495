"""The tabs put together."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from webui.ui.buttons import Buttons
from webui.ui.context import Context
from webui.ui.navigation import Navigation
from webui.ui.tabs.chat import ChatTab
from webui.ui.tabs.deploy import DeployTab
from webui.ui.tabs.merge import MergeTab
from webui.ui.tabs.models import ModelsTab, add_model_list
from webui.ui.tabs.predict import PredictTab
from webui.ui.tabs.settings import SettingsTab
from webui.ui.tabs.train import TrainTab
from webui.ui.widgets import QUIET, live_panel, notice_area, returning, script

# An upload is copied to the workspace at once, so Gradio's own copy can go after a day.
_CACHE_SWEEP_SECONDS = 3600
_CACHE_AGE_SECONDS = 86400


class _JobsTab:
    refreshed = ()

    def __init__(self, _: Context) -> None:
        self.panel = live_panel("jobs")


# Each has the drop-downs that are `refreshed` when it is opened, and `refresh`, which does that.
_TABS = {
    "train": TrainTab,
    "models": ModelsTab,
    "chat": ChatTab,
    "predict": PredictTab,
    "deploy": DeployTab,
    "merge": MergeTab,
    "jobs": _JobsTab,
    "settings": SettingsTab,
}


def _tab_frame(context: Context, name: str) -> gr.Tab:
    return gr.Tab(context.words(f"ui.tab.{name}"), id=name, elem_id=f"{name}-tab", render_children=True)


def _page_script(context: Context) -> gr.HTML:
    settings: dict[str, Any] = {"language": context.words.language, "more_tabs": context.words("ui.app.more_tabs")}
    return gr.HTML("", js_on_load=script("page"), elem_classes="tp-script", focus="", **settings)


def _refresh_on(event: Callable[..., Any], tab: Any) -> None:
    """Refreshes a tab's drop-downs on an event. They are locked meanwhile, as the new lists would replace any input."""
    boxes = tab.refreshed

    def setting(interactive: bool) -> str:
        return returning(*(gr.update(interactive=interactive) for _ in boxes))

    locked = event(None, None, boxes, js=setting(interactive=False), **QUIET)
    refreshed = locked.then(tab.refresh, set(boxes), set(boxes), trigger_mode="multiple", **QUIET)
    for ended in (refreshed.success, refreshed.failure):  # `then` is not called after an error
        ended(None, None, boxes, js=setting(interactive=True), **QUIET)
    if isinstance(tab, ChatTab):
        tab.follow_model_on(refreshed.success)


def _add_owners_page(context: Context, blocks: gr.Blocks) -> None:
    header = live_panel("header")
    page_script = _page_script(context)
    notice = notice_area("tp-page-notice")
    tabs: dict[str, Any] = {}
    with gr.Tabs(elem_classes="tp-tabs") as switcher:
        for name, tab_class in _TABS.items():
            with _tab_frame(context, name) as frame:
                tabs[name] = tab_class(context)
            frame.select(None, None, notice, js=returning(""), **QUIET)
            if tabs[name].refreshed:
                _refresh_on(frame.select, tabs[name])
    _refresh_on(blocks.load, tabs["train"])
    navigation = Navigation(switcher, tabs)
    navigation.connect_links(page_script)
    Buttons(context, navigation, notice).connect(header)


def _add_visitors_page(context: Context, blocks: gr.Blocks) -> None:
    """Adds a chat with what is deployed, and the lists. This page has no handler that changes anything."""
    live_panel("header")
    _page_script(context)
    with gr.Tabs(elem_classes="tp-tabs"):
        with _tab_frame(context, "chat"):
            chat = ChatTab(context)
        with _tab_frame(context, "models"):
            add_model_list(context)
        with _tab_frame(context, "jobs"):
            live_panel("jobs")
    _refresh_on(blocks.load, chat)


def build_page(context: Context) -> gr.Blocks:
    delete_cache = (_CACHE_SWEEP_SECONDS, _CACHE_AGE_SECONDS)
    with gr.Blocks(title="Tuneproof", analytics_enabled=False, fill_width=True, delete_cache=delete_cache) as blocks:
        if context.is_visitor:
            _add_visitors_page(context, blocks)
        else:
            _add_owners_page(context, blocks)
    return blocks
