"""A saved model: a folder of JSON and safetensors. Nothing in it is code or pickled."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from placekind.arrays import Array, Arrays, contiguous
from placekind.errors import PlacekindError
from placekind.outputs import atomic, check_output

FORMAT_VERSION = 3
SETTINGS_FILE, ARRAYS_FILE = "placekind.json", "arrays.safetensors"
SETTINGS_HASH = "settings_sha256"  # Among the arrays, so that each file vouches for the other.
_FILE_MANAGERS_NOTES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_replaceable(folder: Path, kind: str) -> None:
    """Saving replaces the whole folder, so it must hold nothing but an earlier model of `kind`."""
    check_output(folder, folder=True)
    ours = {SETTINGS_FILE, ARRAYS_FILE, *_FILE_MANAGERS_NOTES}
    others = sorted(path.name for path in folder.glob("*") if path.name not in ours)
    if others:
        raise PlacekindError(
            f"The folder {folder} holds {others[0]!r}, which is not part of a model. "
            "Choose a new or empty folder."
        )
    earlier = kind
    with suppress(PlacekindError):  # A damaged model may be replaced.
        earlier = read_settings(folder).get("kind", kind)
    if earlier != kind:
        raise PlacekindError(
            f"The folder {folder} holds a {earlier} model, which a {kind} model never replaces. "
            "Choose a new or empty folder."
        )


def write_model(folder: Path, settings: dict[str, Any], arrays: Arrays) -> None:
    check_replaceable(folder, settings["kind"])
    with atomic(folder) as draft:
        draft.mkdir()
        checksum = _write_arrays(arrays | {SETTINGS_HASH: _hash(settings)}, draft / ARRAYS_FILE)
        header = {"format_version": FORMAT_VERSION, "sha256": checksum}
        text = json.dumps(header | settings, indent=2, ensure_ascii=False)
        (draft / SETTINGS_FILE).write_text(text + "\n", encoding="utf-8")
        shutil.copymode(draft / SETTINGS_FILE, draft / ARRAYS_FILE)  # Or only its owner may read.


def _write_arrays(arrays: Arrays, path: Path) -> str:
    """Write the arrays with no copy of them in memory, and give the file's checksum."""
    try:
        safetensors.numpy.save_file(contiguous(arrays), path)
    except SafetensorError as error:  # As on a full disk.
        raise OSError(str(error)) from error
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_settings(folder: Path) -> dict[str, Any]:
    if not (folder / SETTINGS_FILE).is_file():
        raise PlacekindError(
            f"{folder} is not a model folder: it has no {SETTINGS_FILE}. "
            "Give the folder that `train` wrote."
        )
    try:
        settings: dict[str, Any] = json.loads((folder / SETTINGS_FILE).read_bytes())
        is_newer = settings["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{SETTINGS_FILE} cannot be read") from error
    if is_newer:
        raise PlacekindError(
            f"The model in {folder} has format version {settings['format_version']}, and this "
            f"placekind reads up to {FORMAT_VERSION}. Upgrade placekind."
        )
    return settings


def read_arrays(folder: Path, settings: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}
    try:
        with (folder / ARRAYS_FILE).open("rb") as file, ThreadPoolExecutor(1) as thread:
            checksum = thread.submit(hashlib.file_digest, file, "sha256")
            with suppress(SafetensorError):  # The checksum says what is wrong.
                arrays = safetensors.numpy.load_file(folder / ARRAYS_FILE)
    except OSError as error:
        raise damaged(folder, f"{ARRAYS_FILE} cannot be read") from error
    if checksum.result().hexdigest() != settings.get("sha256") or not arrays:
        raise damaged(folder, f"{ARRAYS_FILE} is not the file that was saved")
    if SETTINGS_HASH in arrays and not np.array_equal(arrays.pop(SETTINGS_HASH), _hash(settings)):
        raise damaged(folder, f"{SETTINGS_FILE} is not the file that was saved")
    return arrays


def _hash(settings: dict[str, Any]) -> Array:
    """Hash what the file says, so that its layout and line endings may change."""
    contents = {
        key: value for key, value in settings.items() if key not in ("format_version", "sha256")
    }
    return np.frombuffer(
        hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).digest(), np.uint8
    )


def damaged(folder: Path, cause: str) -> PlacekindError:
    return PlacekindError(f"The model in {folder} is damaged: {cause}. Copy or train it again.")
