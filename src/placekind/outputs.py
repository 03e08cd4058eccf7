"""Write results whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from placekind.errors import PlacekindError


def check_output(path: Path, *, source: Path | None = None, folder: bool = False) -> None:
    """Refuse an output that could not be written, before the long work rather than after."""
    if path.exists():
        if source is not None and os.path.exists(source) and path.samefile(source):
            raise PlacekindError(
                f"The output {path} is an input file, which is never overwritten. "
                "Choose another name."
            )
        if not (path.is_dir() if folder else path.is_file()):
            kind = "folder" if folder else "regular file"
            raise PlacekindError(f"The output {path} is not a {kind}. Choose another name.")
    parent = next(parent for parent in path.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise PlacekindError(f"Cannot write {path}: {parent} is not a folder you can write to.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlacekindError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a path for a draft file or folder, which takes the place of `path` on success."""
    path = path.resolve()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".placekind-", dir=path.parent) as scratch:
            draft = Path(scratch, "draft" + path.suffix)
            yield draft
            _flush(draft)
            put_in_place(draft, path)


def put_in_place(draft: Path, path: Path) -> None:
    """`draft` is in a scratch folder on the same disk."""
    path = path.resolve()
    with writing(path):
        if path.exists():
            shutil.copymode(path, draft)
        if draft.is_dir() and path.is_dir():  # No system call replaces a full folder.
            path.rename(draft.with_name("replaced"))
        draft.replace(path)


def _flush(draft: Path) -> None:
    """Without this, a power cut could leave the new name on a file that has no contents."""
    for file in draft.iterdir() if draft.is_dir() else [draft]:
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
