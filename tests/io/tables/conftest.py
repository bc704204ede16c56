import pytest

from polyamp.io.reading import Reading
from polyamp.io.tables import read_rows, read_table


@pytest.fixture
def write_file(tmp_path):
    def write_file(text, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file


@pytest.fixture
def read_content(write_file):
    def read_content(content, target="y", weight=None, **options):
        return read_table(write_file(content), target, weight=weight, reading=Reading(**options))

    return read_content


@pytest.fixture
def read_column(read_content):
    """Read cells as the column `a`, beside an ordinary feature and a target."""

    def read_column(cells, name="a", sep=",", **options):
        rows = [[f'"{cell}"', str(i * i % 7), str(i % 5)] for i, cell in enumerate(cells)]
        return read_content(
            "\n".join(sep.join(row) for row in [[name, "b", "y"], *rows]), **options
        )

    return read_column


@pytest.fixture
def read_new_rows(write_file):
    def read_new_rows(table, text, **options):
        return read_rows(write_file(text, "new.csv"), table.encoding, reading=Reading(**options))

    return read_new_rows
