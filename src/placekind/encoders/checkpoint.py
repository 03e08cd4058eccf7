"""Find a pretrained model's files. Downloading them is placekind's only use of the network."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.errors import PlacekindError
from placekind.progress import log

TEXT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WEIGHTS = "*.safetensors"
# Never pickled weights, and never code.
DOWNLOADED = [WEIGHTS, "*.json", "*.txt", "*.model"]
# Text and photos start up side by side, and transformers' lazy imports are not safe for that.
_LOADING = Lock()


def lasting_name(name: str | Path) -> str:
    """Make a folder's path absolute, so that a saved model finds it from wherever it is run."""
    return str(Path(name).absolute() if Path(name).is_dir() else name)


class Checkpoint:
    """A model in a local folder, or by its name on Hugging Face. It must hold the files `needs`.

    `option` is how the user names another.
    """

    def __init__(
        self, name: str | Path, cache: Cache, needs: Sequence[str] = (), option: str = "--backbone"
    ) -> None:
        self.name = lasting_name(name)
        self._cache, self._needs, self._option = cache, [WEIGHTS, "config.json", *needs], option

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.name) if Path(self.name).is_dir() else self._fetch()
        if missing := self._missing(folder):
            raise PlacekindError(
                f"The pretrained model {self.name} has no {missing[0]}. It must be as "
                "transformers saves it, with safetensors weights."
            )
        return folder

    @cached_property
    def fingerprint(self) -> Array:
        """A hash of the weights, which stays the same wherever they are copied to."""
        key = content_key(*map(self._digest, sorted(self.folder.glob(WEIGHTS))))
        return np.frombuffer(key.encode(), np.uint8)

    def check(self, fingerprint: Array) -> None:
        if not np.array_equal(fingerprint, self.fingerprint):
            raise PlacekindError(
                f"The model was trained on other weights than {self.name} now has. "
                f"Point {self._option} at a copy of the original, or train again."
            )

    @cached_property
    def id(self) -> str:
        """A key that changes with the weights, the tokenizer and the preprocessing."""
        files = sorted(path for pattern in DOWNLOADED for path in self.folder.glob(pattern))
        return content_key(*map(self._digest, files))

    def load(self, loader: str, **options: Any) -> Any:
        """Load these files by one of transformers' classes, such as "AutoModel"."""
        folder = self.folder
        with _LOADING:
            import transformers  # Takes seconds.

            transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
            transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
            try:
                return getattr(transformers, loader).from_pretrained(
                    folder, local_files_only=True, trust_remote_code=False, **options
                )
            except Exception as error:  # Damaged files raise all kinds, from several libraries.
                raise PlacekindError(f"Cannot load the model {self.name}: {error}") from error

    def model(self, is_usable: Callable[[Any], bool], requirement: str) -> Any:
        """Load the model in float32. `requirement` puts `is_usable` into words for the user."""
        model = self.load("AutoModel", dtype="float32", use_safetensors=True)
        if not is_usable(model):
            raise PlacekindError(
                f"{self.name} is a {model.config.model_type} model. This method's {self._option} "
                f"must be {requirement}."
            )
        return model

    def _missing(self, folder: Path) -> list[str]:
        return [pattern for pattern in self._needs if not any(folder.glob(pattern))]

    def _digest(self, path: Path) -> bytes:
        stat = path.stat()
        key = content_key(f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns}")
        digest = self._cache.get(key)
        if digest is None:
            with path.open("rb") as file:
                digest = np.frombuffer(hashlib.file_digest(file, "sha256").digest(), np.uint8)
            self._cache.put(key, digest)
        return digest.tobytes()

    def _fetch(self) -> Path:
        if Path(self.name).is_absolute() or self.name.startswith("."):
            raise PlacekindError(
                f"There is no folder {self.name}. Give the pretrained model's with {self._option}."
            )
        from huggingface_hub import snapshot_download

        def snapshot(offline: bool) -> Path:
            return Path(
                snapshot_download(self.name, allow_patterns=DOWNLOADED, local_files_only=offline)
            )

        # Once it is here, not even a check for updates goes out.
        with suppress(OSError, ValueError):
            if not self._missing(folder := snapshot(offline=True)):
                return folder
        log.warning(f"Downloading the pretrained model {self.name}. This is needed only once.")
        try:
            return snapshot(offline=False)
        except Exception as error:  # The hub's client raises many kinds, its HTTP library's too.
            raise PlacekindError(
                f"{self.name} is not a folder here, and could not be downloaded: "
                f"{str(error).strip().partition(chr(10))[0]}\nOn a machine with internet, run "
                f"`hf download {self.name} --local-dir FOLDER`, copy FOLDER here, and use "
                f"{self._option} FOLDER (or copy it to a folder with the model's name)."
            ) from error
