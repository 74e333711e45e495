import pytest

from tests.data.reading import read_file


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Returns a function that saves some content as rows.txt, whatever its format, and reads it."""
    path = tmp_path_factory.mktemp("data") / "rows.txt"

    def write_and_read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path, **options)

    return write_and_read
