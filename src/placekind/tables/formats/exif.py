"""A folder of photos as a table: a row for each photo, with the position in its EXIF tags."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from placekind.extras import require
from placekind.progress import track
from placekind.tables import pa
from placekind.tables.formats import ReadOptions

# Pillow knows many more, and hands some of them to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "GIF", "BMP", "TIFF")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".gif", ".bmp", ".tif", ".tiff")
NOWHERE = math.nan, math.nan, math.nan


def photos_in(folder: Path) -> Iterator[Path]:
    """Find the photos at any depth, but for hidden ones, such as a viewer's thumbnails."""
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and not is_hidden and path.is_file():
            yield path


def read(folder: Path, options: ReadOptions) -> "pa.Table":
    """Read `image`, `lon` and `lat`. As in a table's file, paths start from what holds it."""
    paths = sorted(photos_in(folder))
    names = [Path(os.path.relpath(path, folder.parent)).as_posix() for path in paths]
    return read_tags(paths).select(pl.Series("image", names), "lon", "lat").to_arrow()


def read_tags(paths: Sequence[str | Path]) -> pl.DataFrame:
    """Read each photo's `lon`, `lat` and `heading`, which are null where its tags do not say."""
    require("pretrained")
    from pi_heif import register_heif_opener

    register_heif_opener()
    tags = [_where_taken(path) for path in track(paths, "Reading photos' positions", len(paths))]
    schema = dict.fromkeys(["lon", "lat", "heading"], pl.Float64)
    table = pl.DataFrame(tags, schema, orient="row").fill_nan(None)
    return table.select(pl.when((pl.col("lon") != 0) | (pl.col("lat") != 0)).then(pl.all()))


def _where_taken(path: str | Path) -> tuple[float, float, float]:
    from PIL import ExifTags, Image

    tag = ExifTags.GPS
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        return NOWHERE
    try:
        with Image.open(path, formats=FORMATS) as image:
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        if "V" in str(gps.get(tag.GPSStatus, "")).upper():  # Void: the last fix, from elsewhere.
            return NOWHERE
        return (
            _degrees(gps[tag.GPSLongitude], gps.get(tag.GPSLongitudeRef), "W"),
            _degrees(gps[tag.GPSLatitude], gps.get(tag.GPSLatitudeRef), "S"),
            float(gps.get(tag.GPSImgDirection, math.nan)),
        )
    except Exception:  # Absent tags, or any decoder's error for a damaged file.
        return NOWHERE


def _degrees(parts: tuple[float, ...], side: object, negative_side: str) -> float:
    # Some phones write the seconds as 0/0 when the minutes hold the fraction.
    degrees, *finer = map(float, parts)
    degrees += sum(part / 60**n for n, part in enumerate(finer, start=1) if not math.isnan(part))
    return -degrees if negative_side in str(side).upper() else degrees
