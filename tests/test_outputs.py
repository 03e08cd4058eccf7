import pytest

from placekind import PlacekindError
from placekind.outputs import atomic, check_output


def write_then_fail(path, error):
    with atomic(path) as draft:
        draft.write_text("half")
        raise error


@pytest.mark.parametrize(
    ("error", "reported"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), PlacekindError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error, reported):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(reported):
        write_then_fail(path, error)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(mode=0o600)
    with atomic(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_the_input_is_known_under_another_name(tmp_path, link):
    source, other = tmp_path / "in.csv", tmp_path / "other.csv"
    source.touch()
    getattr(other, link)(source)
    with pytest.raises(PlacekindError, match="never overwritten"):
        check_output(other, source=source)
