"""A cell's value as Excel shows it."""

import datetime
import re
from typing import Any, NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import to_excel
from openpyxl.utils.escape import unescape
from xlfmt import format_value

from webui.data.records import Cell, CellText

_GENERAL = "General"
_PRECISION = 15  # Excel's significant digits
_MAX_FORMAT_CHARACTERS = 255  # Excel's own limit

# These formats are stored as a number, or as a tag, and each computer shows them by its own regional settings.
_ISO_DATE = "yyyy-mm-dd"
_REGIONAL_BY_ID = {
    14: _ISO_DATE,
    22: f"{_ISO_DATE} h:mm",
    # As in the Simplified Chinese edition. The other editions that have them use other signs for the same parts.
    **dict.fromkeys((27, 36, 50, 52, 57), 'yyyy"年"m"月"'),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), 'm"月"d"日"'),
    30: "m-d-yy",
    31: 'yyyy"年"m"月"d"日"',
    **dict.fromkeys((32, 34, 55), 'h"时"mm"分"'),
    **dict.fromkeys((33, 35, 56), 'h"时"mm"分"ss"秒"'),
}
_REGIONAL_BY_TAG = {
    "[$-F800]": _ISO_DATE,
    "[$-x-sysdate]": _ISO_DATE,
    "[$-F400]": "h:mm:ss",
    "[$-x-systime]": "h:mm:ss",
}
_CHINESE_AM_PM = "上午/下午"
# What xlfmt would show wrongly: Chinese numerals, weekdays and eras, and the names of months in other languages.
_UNSUPPORTED = re.compile(r"\[DBNum|aaa|ggg|\[\$-(?!0*[0-9a-f]?[0-9a-f]09\]|en-)[^\]]*\].*(mmm|ddd)", re.I)


class Shown(NamedTuple):
    text: str
    is_exact: bool = True  # else Excel may show the same value in another way
    value: Any = None
    number_format: str | None = None

    def remembering(self) -> str:
        if isinstance(self.value, str):
            return CellText.of(self.text, Cell(unescape(self.value) or None))
        return CellText.of(self.text, Cell(self.value, self.text, self.number_format))


def shown(value: Any, number_format: str | None, format_id: int) -> Shown:
    """Returns 007 for 7 under the format 000, and $1,200.50 for 1200.5 under a currency's."""
    text, is_exact, *_ = _shown_text(value, number_format, format_id)
    return Shown(text, is_exact, value, number_format)


def _shown_text(value: Any, number_format: str | None, format_id: int) -> Shown:
    if value is None:
        return Shown("")
    if isinstance(value, bool):
        return Shown(str(value).upper())
    if isinstance(value, str):
        # Excel writes control characters, and so the CR of a line break, as _x000D_.
        return Shown(value.replace("_x000D_", "").strip())

    number_format = number_format or _GENERAL
    substitute = _regional_substitute(number_format, format_id)
    number_format = substitute or number_format
    if number_format in (_GENERAL, "@"):
        return Shown(_plain(value))
    if _UNSUPPORTED.search(number_format) or len(number_format) > _MAX_FORMAT_CHARACTERS:
        return Shown(_plain(value), is_exact=False)
    try:
        number = value if isinstance(value, int | float) else to_excel(value)
        return Shown(str(format_value(number, number_format)).strip(), is_exact=substitute is None)
    except (ValueError, ArithmeticError, LookupError):
        return Shown(_plain(value), is_exact=False)


def _regional_substitute(number_format: str, format_id: int) -> str | None:
    is_redefined = number_format not in (_GENERAL, BUILTIN_FORMATS.get(format_id), "m/d/yy", "m/d/yy h:mm")
    if format_id in _REGIONAL_BY_ID and not is_redefined:
        return _REGIONAL_BY_ID[format_id]
    for tag, substitute in _REGIONAL_BY_TAG.items():
        if number_format.startswith(tag):
            return substitute
    if _CHINESE_AM_PM in number_format:
        return number_format.replace(_CHINESE_AM_PM, "")
    return None


def _plain(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.{_PRECISION}g}"
    return str(value)
