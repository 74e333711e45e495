"""The live panels, rendered without a browser."""

from typing import Literal

import pytest

from webui.core.events import Events
from webui.core.i18n import LANGUAGES, Translator
from webui.core.spec import UserJob
from webui.core.verdicts import ProbeReplies
from webui.kinds.kind import Kind
from webui.kinds.registry import KINDS, SPEC_FILE
from webui.system.hosting import Hosting
from webui.ui.templating import templates
from webui.ui.views import job_card
from webui.ui.views.panels import Panels


class CountSpec(UserJob):
    kind: Literal["count"] = "count"


@pytest.fixture
def new_kind(monkeypatch):
    """A kind with no locale files and no panel."""
    monkeypatch.setitem(KINDS, "count", Kind(spec=CountSpec, worker="webui.kinds.count.worker:count"))
    yield
    templates.cache_clear()  # the environment has a loader for each kind


def add_finished_count(manager, after=None):
    with manager.store.writing() as rows:
        job = rows.update(rows.add("count", "sheep", after), status="succeeded")
    job.folder.mkdir()
    (job.folder / SPEC_FILE).write_text(CountSpec().model_dump_json())
    Events(job.folder, echo=False).output(job.folder / "total.txt")
    return job


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_kind_that_the_page_has_never_heard_of_is_shown_on_the_jobs_tab(new_kind, manager, language):
    first = add_finished_count(manager)
    second = add_finished_count(manager, after=first.id)
    panels = Panels(manager, Translator(language), Hosting(), may_act=True)
    shown = panels.render("jobs", chosen="", unfolded={"log", "settings"}, page_url="")
    assert f'data-id="{second.id}"' in shown
    assert f"count · {first.id}" in shown
    assert "tuneproof count" in shown
    assert "total.txt" in shown
    assert "data-action" not in shown  # its output is no model, so there is nothing to deploy or to check


@pytest.mark.parametrize(
    ("tuned", "checked", "parts"),
    [
        ("Team: billing now", "Team: bills <b>", ("Team:", " bills", " <b>")),
        ("物流部门", "物流公司", ("物流", "公", "司")),
        ("Yes.", "Yes. And\n", ("Yes.", " And", "\n")),
        ("Same", "Same", ("", "", "Same")),
    ],
)
def test_a_failed_checks_reply_is_split_where_it_leaves_the_trained_one(tuned, checked, parts):
    assert job_card.parting(ProbeReplies(prompt="", tuned=tuned, checked=checked), "checked") == parts
