import os

import pytest

from polyamp.io.files import check_writable, protect_inputs, write_atomically


def write_half(path):
    with write_atomically(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.write_text("old")
    path.chmod(0o640)
    link.symlink_to(path)
    with write_atomically(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with write_atomically(tmp_path / "pipe") as given:
        assert given == tmp_path / "pipe"
    assert given.is_fifo()


@pytest.mark.parametrize(
    "name", ["in.csv", "sub/../in.csv", "soft.csv", "hard.csv", "no/../in.csv"]
)
def test_an_input_is_known_under_any_name(tmp_path, name):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    protect_inputs([tmp_path / "new.csv"], [source])
    with pytest.raises(ValueError, match="would overwrite the input"):
        protect_inputs([tmp_path / name], [source])


def test_an_unwritable_place_is_found_before_the_work(tmp_path):
    with pytest.raises(IsADirectoryError):
        check_writable(tmp_path)
    with pytest.raises(FileNotFoundError, match="directory does not exist"):
        check_writable(tmp_path / "absent" / "out.csv")
