"""Where the manual explains each problem. A page under docs/problems has one heading for each of its codes."""

import re
from functools import cache
from pathlib import Path

# In a checkout this is a link to docs/problems, and in a wheel a copy of it.
PAGES = Path(__file__).with_name("manual")


@cache
def pages_by_code(language: str) -> dict[str, Path]:
    folder = PAGES if language == "en" else PAGES / language
    pages = {}
    for page in sorted(folder.resolve().glob("*.md")):
        for code in re.findall(r"^## (\w+)$", page.read_text("utf-8"), re.MULTILINE):
            pages[code] = page
    return pages
