import re
import runpy
from pathlib import Path

from webui.core.help import pages_by_code
from webui.core.i18n import catalogue

ROOT = Path(__file__).parents[1]


def test_the_options_page_is_current():
    assert runpy.run_path(str(ROOT / "docs/options.py"))["render"]() == (ROOT / "docs/options.md").read_text()


def test_every_link_between_pages_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 20 and [link for link in links if not link.exists()] == []


def test_every_problem_code_has_its_entry_on_the_same_page_in_both_languages():
    english, chinese = ({code: page.name for code, page in pages_by_code(each).items()} for each in ("en", "zh"))
    assert set(english) == {key.split(".")[1] for key in catalogue("en") if key.startswith("problems.")}
    assert chinese == english
