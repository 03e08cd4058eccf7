"""Read photos from local files, as they look in a viewer."""

import io
import re
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps

from placekind.errors import PlacekindError
from placekind.tables.archives.members import read_file, size_of
from placekind.tables.formats.exif import FORMATS

MAX_PIXELS = 80_000_000
MAX_BYTES = 200_000_000
NO_FILE = "no such file"

register_heif_opener()


class PhotoError(Exception):
    """One photo cannot be used. The run goes on without it."""


def read_photo(path: str | bytes) -> bytes:
    """Read a file, which may be in an archive, as a.zip/1.jpg is. The server passes contents."""
    if isinstance(path, bytes):
        return path
    if re.match(r"[a-z][a-z0-9+.-]+://|data:", path, re.IGNORECASE):
        raise PhotoError("a URL, which is never fetched")
    too_large = f"larger than {MAX_BYTES // 10**6} MB"
    try:
        if (size := size_of(Path(path))) is None:
            Path(path).stat()  # This raises the cause, if nothing is there.
            raise PhotoError("not a file")
        if size > MAX_BYTES:
            raise PhotoError(too_large)
        return read_file(Path(path), size)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PhotoError(NO_FILE) from error
    except PlacekindError as error:
        raise PhotoError("in an archive that cannot be read") from error
    except (OSError, ValueError) as error:
        raise PhotoError(f"cannot be read ({getattr(error, 'strerror', error)})") from error


def decode_photo(data: bytes, min_side: int = 448) -> Image.Image:
    """Decode a photo, upright and in RGB. A large JPEG comes out smaller, which is far quicker."""
    too_large = f"more than {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)  # Reads the header alone.
        if image.width * image.height > MAX_PIXELS:
            raise PhotoError(too_large)
        image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(too_large) from error
    except Exception as error:  # Each decoder has its own kinds of error for a damaged file.
        raise PhotoError("damaged, or not a JPEG, PNG, WebP or HEIC image") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
