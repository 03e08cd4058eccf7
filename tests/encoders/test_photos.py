import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile

from placekind.encoders.photos import PhotoError, decode_photo, read_photo


def red_over_blue():
    image = Image.new("RGB", (32, 64), "blue")
    image.paste("red", (0, 0, 32, 32))
    return image


def saved(image, format, **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def lying_on_its_side(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(red_over_blue().rotate(90, expand=True), format, exif=exif)


@pytest.mark.parametrize(
    "data",
    [
        *(saved(red_over_blue(), format) for format in ("JPEG", "PNG", "WEBP", "GIF")),
        *(lying_on_its_side(format) for format in ("JPEG", "PNG", "WEBP")),
        saved(red_over_blue().convert("CMYK"), "JPEG"),
        Path(__file__).with_name("sideways.heic").read_bytes(),
    ],
    ids=lambda data: str(len(data)),
)
def test_every_format_gives_the_same_upright_picture(data):
    photo = decode_photo(data)
    assert (photo.mode, photo.size) == ("RGB", (32, 64))
    assert np.abs(np.asarray(photo, float) - np.asarray(red_over_blue())).mean() < 8


@pytest.mark.parametrize(
    ("image", "grey"),
    [
        (Image.new("L", (4, 4), 100), 100),
        (Image.new("I;16", (4, 4), 100 * 256), 100),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), 255),
        (Image.new("LA", (4, 4), (0, 0)), 255),
    ],
)
def test_grey_stays_grey_and_transparent_is_white(image, grey):
    assert decode_photo(saved(image, "PNG")).getpixel((0, 0)) == (grey,) * 3


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 14_000])
def test_a_huge_image_is_refused_before_decoding(side, monkeypatch):
    data = saved(Image.new("1", (side, side)), "PNG")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(PhotoError, match="80 megapixels"):
        decode_photo(data)


@pytest.mark.parametrize("data", [b"", b"%!PS-Adobe-3.0", saved(red_over_blue(), "JPEG")[:-40]])
def test_a_broken_image_is_named_as_such(data):
    with pytest.raises(PhotoError, match="damaged"):
        decode_photo(data)


def test_only_ordinary_local_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in [
        ("HTTPS://example.invalid/a.jpg", "never fetched"),
        (tmp_path / "pipe", "not a file"),
        (tmp_path / "absent.jpg", "no such file"),
        ("a\0b", "cannot be read"),
    ]:
        with pytest.raises(PhotoError, match=message):
            read_photo(str(path))
