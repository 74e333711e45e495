"""Whether a table's first row names its columns, or is data like the rest."""

from collections.abc import Callable

from webui.data.columns import is_heading, is_made_of_heading_words

_MAX_NAME_CHARACTERS = 40
_MAX_NAME_WORDS = 3
_SENTENCE_ENDS = tuple("?？.。!！")
_TYPICAL_SHARE = 0.8  # of a column's cells, which must have a trait for it to be the column's


def ends_sentence(cell: str) -> bool:
    return cell.endswith(_SENTENCE_ENDS)


def could_be_header(cells: list[str]) -> bool:
    return all(map(_could_be_name, cells))


def _could_be_name(cell: str) -> bool:
    return len(cell) <= _MAX_NAME_CHARACTERS and len(cell.split()) <= _MAX_NAME_WORDS and not ends_sentence(cell)


def has_known_names(cells: list[str]) -> bool:
    return sum(1 for cell in cells if is_heading(cell)) > 1


def reads_as_names(cells: list[str], below: list[list[str]]) -> bool:
    """Returns whether a row has the words of a header. "France, Paris" has not."""
    if _recurs_below(cells, below):
        return False
    filled = [cell for cell in cells if cell]
    has_heading = any(is_heading(cell) and len(cell.encode()) > 1 for cell in filled)
    has_heading_words = 2 * sum(1 for cell in filled if is_made_of_heading_words(cell)) >= len(filled)
    return has_heading or (has_heading_words and could_be_header(cells))


# What a column's cells may have in common, and its name seldom has.
_TRAITS: tuple[Callable[[str], bool], ...] = (
    lambda cell: not _could_be_name(cell),
    lambda cell: any(character.isdigit() for character in cell),
    lambda cell: not cell.isascii(),
    lambda cell: cell[0].isupper(),
    lambda cell: not cell.isupper(),
)


def stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Returns whether a row could be a header, and in some column is unlike the rows below it."""
    if not could_be_header(cells) or _recurs_below(cells, below):
        return False
    for index, name in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and row[index]]
        if not (name and column):
            continue
        for has_trait in _TRAITS:
            if not has_trait(name) and sum(1 for cell in column if has_trait(cell)) >= _TYPICAL_SHARE * len(column):
                return True
    return False


def _recurs_below(cells: list[str], below: list[list[str]]) -> bool:
    """Returns whether a cell comes again in its column, as a label would and a name would not."""
    others = (row for row in below if row != cells)  # files that were joined repeat their whole header
    return any(above and above == cell for row in others for above, cell in zip(cells, row, strict=False))
