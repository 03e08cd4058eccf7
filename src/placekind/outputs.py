"""Write results whole or not at all, never over an input, and never from one that has changed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from placekind.errors import PlacekindError

MODEL_FILES = (
    "placekind.json",
    "config.json",
    "tokenizer.json",
    "vocab.txt",
    "merges.txt",
    ".safetensors",
)
SCRATCH_PREFIX, PIPE_PREFIX = ".placekind-", "placekind-pipe-"


def is_piped(path: Path) -> bool:
    """Tell whether a path is the temporary file that stands for standard input or output."""
    return path.parent.name.startswith(PIPE_PREFIX)


def folder_of(path: Path) -> Path:
    """Give the folder that a table's relative paths start from."""
    return Path() if is_piped(path) else path.parent


def check_output(path: Path, *, source: Path | None = None, folder: bool = False) -> None:
    """Refuse an output that could not be written, before the long work rather than after."""
    _check_not_in_a_model(path)
    if is_piped(path) and folder:
        raise PlacekindError("This command writes a folder, and cannot print it. Give -o a name.")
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


def _check_not_in_a_model(path: Path) -> None:
    """Refuse to replace a file of a model, whether placekind's or a pretrained one."""
    path = path.resolve()
    if (
        path.name.lower().endswith(MODEL_FILES)
        and path.is_file()
        and any(path.parent.glob("*.safetensors"))
    ):
        raise PlacekindError(
            f"The output {path} is part of a model, and is never overwritten. Choose another name."
        )


def stamps(path: Path) -> list[str]:
    """List the size and time of a file, or of each file in a folder that is not hidden."""
    inside = (f for f in path.rglob("*") if not any(p[0] == "." for p in f.relative_to(path).parts))
    files = sorted(inside) if path.is_dir() else [path]
    stats = ((file.resolve(), file.stat()) for file in files if file.is_file())
    return [f"{file} {stat.st_size} {stat.st_mtime_ns}" for file, stat in stats]


@contextmanager
def unchanged(path: Path) -> Iterator[None]:
    """Refuse what was read from an input that changed meanwhile, which explains any error too."""

    def check() -> None:
        if stamps(path) != before:
            raise PlacekindError(f"{path} has changed while it was being read. Run it again.")

    before = stamps(path)
    try:
        yield
    except Exception:
        check()
        raise
    check()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlacekindError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a path for a draft file or folder, which takes the place of `path` on success."""
    _check_not_in_a_model(path)
    path = path.resolve()
    with writing(path), _scratch_in(path.parent) as scratch:
        draft = scratch / ("draft" + path.suffix)
        yield draft
        _flush(draft)
        if path.exists():
            shutil.copymode(path, draft)
        if draft.is_dir() and path.is_dir():  # No system call replaces a full folder.
            path.rename(scratch / "replaced")
        draft.replace(path)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """Give a locked scratch folder. Any that is not locked is a killed run's, and is deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob(SCRATCH_PREFIX + "?" * 8):
        with suppress(OSError):  # Its run is alive, or it is another user's.
            if any(other.glob("draft*")):
                with FileLock(other / "lock", blocking=False):
                    pass
                shutil.rmtree(other)
    scratch = Path(mkdtemp(prefix=SCRATCH_PREFIX, dir=folder))
    try:
        with FileLock(scratch / "lock"):
            (scratch / "drafting").touch()  # Only now may another run try the lock.
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _flush(draft: Path) -> None:
    """Write a draft to disk, or a power cut could leave its new name on an empty file."""
    for file in draft.iterdir() if draft.is_dir() else [draft]:
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
