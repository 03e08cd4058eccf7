"""Read the lines of text in photos, each photo only once.

RapidOCR's wheel holds models for Latin, Chinese and Japanese. Where Tesseract is installed
with the language of another script, it gives each line a second reading.
"""

import io
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from placekind.arrays import Array, pack_json, unpack_json
from placekind.encoders.cache import Cache, content_key
from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.runtime import import_openvino
from placekind.parallel import in_threads
from placekind.progress import track

RECIPE = "lines 2"  # Part of every cache key. Change it whenever the lines change.
MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
TESSERACT_LANGUAGES = {"rus", "ell", "kor", "ara", "heb", "hin", "tha"}
MIN_SIDE, MAX_SIDE, LINE_HEIGHT = 720, 1280, 48  # In pixels.


class Line(NamedTuple):
    """A line of text. Its centre and its size are in widths of the photo."""

    readings: list[tuple[str, float]]  # Each reader's text and confidence, RapidOCR's first.
    x: float
    y: float  # From the bottom.
    length: float
    thickness: float


class TextReader:
    def __init__(self, cache: Cache) -> None:
        self._cache, self._per_thread = cache, threading.local()
        installed = _tesseract("--list-langs").split() if shutil.which("tesseract") else []
        self._languages = "+".join(sorted(TESSERACT_LANGUAGES.intersection(installed)))
        self._key = content_key(RECIPE, version("rapidocr"), self._languages)

    def read(self, paths: Sequence[str]) -> Iterator[list[Line] | PhotoError]:
        """Give each photo's lines, or the reason that it cannot be used."""
        return iter(track(in_threads(self._cached, paths), "Reading signs", len(paths)))

    def _cached(self, path: str) -> list[Line] | PhotoError:
        try:
            content = read_photo(path)
            [packed] = self._cache.get_or_compute(
                [content_key(self._key, content)], lambda _: [pack_json(self._lines(content))]
            )
        except PhotoError as error:
            return PhotoError(str(error))  # Without the traceback, which holds the file.
        return [Line(*line) for line in unpack_json(packed)]

    def _lines(self, content: bytes) -> list[Line]:
        photo = decode_photo(content, MIN_SIDE)
        photo.thumbnail((MAX_SIDE, MAX_SIDE))
        if min(photo.size) < LINE_HEIGHT // 2:
            return []
        if not hasattr(self._per_thread, "engine"):
            self._per_thread.engine = _rapidocr()
        engine = self._per_thread.engine
        # In one step, it would drop the lines that it cannot read, which may be in another script.
        if (boxes := getattr(engine(photo, use_rec=False), "boxes", None)) is None:
            return []
        from rapidocr.utils.process_img import get_rotate_crop_image

        crops = [get_rotate_crop_image(np.asarray(photo), np.float32(box)) for box in boxes]
        found = engine.recognize_txt([crop[..., ::-1] for crop in crops])  # It takes BGR.
        readers = [[*zip(found.txts, map(float, found.scores), strict=True)]]
        if self._languages:
            readers.append(self._read_again(crops))
        lines = []
        for corners, *readings in zip(boxes / photo.width, *readers, strict=True):
            (x, y), sides = corners.mean(axis=0), np.hypot(*(corners[[1, 3]] - corners[0]).T)
            place = x, photo.height / photo.width - y, sides.max(), sides.min()
            lines.append(Line(readings, *map(float, place)))
        return lines

    def _read_again(self, crops: list[Array]) -> list[tuple[str, float]]:
        """Have Tesseract read each crop as a page of one line."""
        first, *others = map(_as_print, crops)
        first.save(pages := io.BytesIO(), "TIFF", save_all=True, append_images=others)
        options = "-l", self._languages, "--psm", "13", "-c", "tessedit_do_invert=0", "tsv"
        words: list[list[tuple[str, float]]] = [[] for _ in crops]
        for row in _tesseract("stdin", "stdout", *options, given=pages.getvalue()).split("\n")[1:]:
            if len(cells := row.rstrip().split("\t")) == 12:  # Other rows have no text.
                _, page, *_, confidence, text = cells
                words[int(page) - 1].append((text, float(confidence) / 100))
        return [
            (" ".join(text for text, _ in line), sum(c for _, c in line) / max(len(line), 1))
            for line in words
        ]


def _rapidocr() -> Any:
    """Make an engine for one thread. Given its models' files, it never downloads any."""
    import_openvino()
    import rapidocr

    settings: dict[str, Any] = {
        "Global.use_cls": False,  # No sign is upside down.
        "Global.log_level": "critical",
        "Det.limit_side_len": 32,  # Or it would enlarge small photos.
        "EngineConfig.openvino.inference_num_threads": 1,
        "EngineConfig.openvino.enable_cpu_pinning": False,
    }
    for step, name in MODELS.items():
        settings[f"{step}.engine_type"] = rapidocr.EngineType.OPENVINO
        settings[f"{step}.model_path"] = str(Path(rapidocr.__file__).parent / "models" / name)
    return rapidocr.RapidOCR(params=settings)


def _tesseract(*arguments: str, given: bytes = b"") -> str:
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    command = ["tesseract", *arguments]
    run = subprocess.run(command, input=given, capture_output=True, env=environment, check=False)
    return run.stdout.decode(errors="replace")


def _as_print(pixels: Array) -> Image.Image:
    """Make a line dark on white, as the print that Tesseract was trained on is."""
    line = ImageOps.autocontrast(Image.fromarray(pixels).convert("L"), cutoff=5)
    line = line.resize((max(8, line.width * LINE_HEIGHT // line.height), LINE_HEIGHT))
    rows, edge = np.asarray(line), LINE_HEIGHT // 8
    if np.median([rows[:edge], rows[-edge:]]) < rows[2 * edge : -2 * edge].mean():
        line = ImageOps.invert(line)
    return ImageOps.expand(line, edge, 255)
