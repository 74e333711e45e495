"""How much data is taken. `docs/reference/data.md` states the same figures."""

from webui.core.problems import error

MEGABYTE = 2**20
MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked; a workbook's strings are held in memory
MAX_ROW_CHARACTERS = 4_000_000
MAX_IMAGE_BYTES = 64 * MEGABYTE
MAX_IMAGE_PIXELS = 64_000_000
MAX_DEPTH = 64
MAX_FILES = 500_000
_MAX_COMPRESSION_RATIO = 200  # that of text is about 5
_UNPACKED_BYTES_AT_ANY_RATIO = 64 * MEGABYTE


def check_size(file: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise error("too_large.data", file=file, size=size // MEGABYTE, limit=MAX_FILE_BYTES // MEGABYTE)


def plausible_size(packed: int) -> int:
    """Returns the most that real data of this size unpacks to."""
    return max(_UNPACKED_BYTES_AT_ANY_RATIO, _MAX_COMPRESSION_RATIO * packed)


def check_unpacked(file: str, unpacked: int, packed: int, max_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Refuses a file that unpacks to more than `max_bytes`, or to far more than real data of its size would."""
    limit = min(max_bytes, plausible_size(packed))
    if unpacked > limit:
        raise error("too_large.unpacked", file=file, limit=limit // MEGABYTE)
