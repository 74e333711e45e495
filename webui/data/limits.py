"""How much data is taken. `docs/data.md` states the same figures."""

from webui.core.problems import error

MAX_FILE_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked; a workbook's strings are held in memory
MAX_ROW_CHARACTERS = 4_000_000
MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS = 64 * 2**20, 64_000_000
MAX_DEPTH = 64
MAX_FILES = 500_000
_MOST_PACKING = 200  # text packs about five times
_ALWAYS_UNPACKED_BYTES = 64 * 2**20


def check_size(file: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise error("too_large.data", file=file, size=size // 2**20, limit=MAX_FILE_BYTES // 2**20)


def check_unpacked(file: str, unpacked: int, packed: int, most: int = MAX_UNPACKED_BYTES) -> None:
    limit = min(most, max(_ALWAYS_UNPACKED_BYTES, _MOST_PACKING * packed))
    if unpacked > limit:
        raise error("too_large.unpacked", file=file, limit=limit // 2**20)
