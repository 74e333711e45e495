import re
import runpy
from pathlib import Path

from webui.core.help import pages_by_code
from webui.core.i18n import catalogue

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def links(page):
    """Returns the file and the anchor of each link into the repository."""
    found = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        found.append((target.resolve(), anchor))
    return found


def anchors(page):
    """Returns the anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_options_page_and_the_python_types_are_current():
    script = runpy.run_path(str(ROOT / "docs/options.py"))
    assert script["render"]() == (ROOT / "docs/options.md").read_text()
    assert script["render_types"]() == (ROOT / "tuneproof/options.py").read_text()


def test_every_link_leads_to_a_file_and_to_a_heading_in_it():
    broken = []
    for page in PAGES:
        for target, anchor in links(page):
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)} -> {target.name}#{anchor}")
    assert sum(len(links(page)) for page in PAGES) > 100
    assert broken == []


def test_the_index_lists_every_page_of_the_four_parts():
    listed = {target for target, _ in links(ROOT / "docs/README.md")}
    for part in ("start", "guides", "explanation", "reference"):
        assert set((ROOT / "docs" / part).resolve().glob("*.md")) <= listed


def test_every_problem_code_has_its_entry_on_the_same_page_in_both_languages():
    english = {code: page.name for code, page in pages_by_code("en").items()}
    chinese = {code: page.name for code, page in pages_by_code("zh").items()}
    assert set(english) == {key.split(".")[1] for key in catalogue("en") if key.startswith("problems.")}
    assert chinese == english
