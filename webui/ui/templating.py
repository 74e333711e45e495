"""The Jinja environment. It escapes everything, so users' text and models' replies stay text."""

import time
from functools import cache
from pathlib import Path

import jinja2

from webui.actions.library import checkpoint_steps, has_bulky_files
from webui.actions.rewards import uploaded_rewards
from webui.data import dataset
from webui.data.conversation import shown_answer
from webui.data.scorers.scorer import score_title
from webui.evaluation.scored_rows import wrong_rows
from webui.evaluation.summary import describe_forgetting, short_name, show, show_speed
from webui.kinds.registry import KINDS
from webui.models.provenance.lineage import disk_bytes
from webui.serve.gateway import traffic
from webui.training.analysis.review import reviewed_file
from webui.ui.views import job_card
from webui.ui.views.chart import coverage_chart, loss_chart, score_chart, traffic_plots, unsure_plot
from webui.ui.views.snippets import key_snippet, snippets
from webui.ui.words import PageWords

_HERE = Path(__file__).parent


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


@cache
def templates(language: str) -> jinja2.Environment:
    """Returns the shared templates, and each kind's own as `<kind>/panel.html`. In them, `t` words a key."""
    shared = jinja2.FileSystemLoader([_HERE / "templates", _HERE / "static"])
    of_kinds = {name: jinja2.FileSystemLoader(kind.folder) for name, kind in KINDS.items()}
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([shared, jinja2.PrefixLoader(of_kinds)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["basename"] = lambda path: Path(path).name
    environment.filters["folder_name"] = lambda path: Path(path).parent.name
    environment.globals.update(
        t=PageWords(language),
        may_act=True,  # a visitor's panels override it
        now=time.time,
        date=_date,
        job_card=job_card,
        loss_chart=loss_chart,
        score_chart=score_chart,
        coverage_chart=coverage_chart,
        unsure_plot=unsure_plot,
        traffic_plots=traffic_plots,
        recent_traffic=traffic.recent,
        snippets=snippets,
        key_snippet=key_snippet,
        shown_answer=shown_answer,
        data_summary=dataset.summary,
        data_warnings=dataset.warnings,
        show_score=show,
        show_speed=show_speed,
        describe_forgetting=describe_forgetting,
        wrong_rows=wrong_rows,
        short_name=short_name,
        score_title=score_title,
        reviewed_file=reviewed_file,
        checkpoint_steps=checkpoint_steps,
        uploaded_rewards=uploaded_rewards,
        has_bulky_files=has_bulky_files,
        disk_bytes=disk_bytes,
    )
    return environment
