import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image

from placekind import PlacekindError, read_photos
from placekind.geo.points import to_points
from placekind.places.photos import StreetPhotos

METRE = 1 / 111_195  # In degrees of latitude.
HERE = to_points(np.array([10.0]), np.array([50.0]))


def save_tagged(path, tags):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[f"GPS{name}"]: v for name, v in tags.items()}
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(path, exif=exif)


def test_a_folder_is_read_by_its_exif_positions(tmp_path):
    south_west = {"Latitude": (33, 30, 36), "LatitudeRef": "S", "Longitude": (70, 45, 0)}
    save_tagged(tmp_path / "a.JPG", south_west | {"LongitudeRef": "W", "ImgDirection": 90})
    save_tagged(tmp_path / "b.jpg", {"Latitude": (0, 0, 0), "Longitude": (0, 0, 0)})
    save_tagged(tmp_path / "c.jpg", {})
    save_tagged(tmp_path / "c-void.jpg", south_west | {"Status": "V"})
    (tmp_path / "d.jpg").write_text("not a photo")
    (tmp_path / "notes.txt").write_text("nor this")
    save_tagged(tmp_path / "walk" / "e.webp", {"Latitude": (1, 0, 0), "Longitude": (0, 0, 0)})
    assert read_photos(tmp_path).drop("path").rows() == [
        (-70.75, pytest.approx(-33.51), 90),
        *[(None, None, None)] * 4,
        (0, 1, None),
    ]
    assert len(StreetPhotos(tmp_path)) == 2


def test_a_tables_paths_start_from_its_folder(tmp_path):
    save_tagged(tmp_path / "pics" / "a.jpg", {})
    rows = "File;Longitude;Latitude\npics\\a.jpg;10,5;50\npics/gone.jpg;10;50\npics/a.jpg;0;0\n"
    (tmp_path / "photos.csv").write_text(rows)
    assert StreetPhotos(tmp_path / "photos.csv").paths == [str(tmp_path / "pics" / "a.jpg")]


def test_the_nearest_few_within_the_radius_come_first_and_those_facing_the_place(street):
    north = np.array([150, 60, *[20] * 4, *[40] * 4])
    table = street.photos[:10].with_columns(
        lon=10.0, lat=50 + north * METRE, heading=pl.Series([0, 0, *[0, 100, 180, 270] * 2])
    )
    numbers, metres, facing = (a[0] for a in StreetPhotos(table).albums(HERE))
    assert numbers.tolist() == [4, 3, 5, 2, 8, 7, 9, 6]
    np.testing.assert_allclose(metres, [20] * 4 + [40] * 4, atol=0.1)
    np.testing.assert_allclose(facing[[0, 2, 3]], [1, 0, -1], atol=1e-3)
    assert StreetPhotos(table, radius=30).counts(HERE).tolist() == [4]
    assert StreetPhotos(table).counts(HERE * np.nan).tolist() == [0]


@pytest.mark.usefixtures("short_training")
def test_each_photo_is_encoded_once_and_a_broken_one_is_left_out(
    tiny, street, tmp_path, monkeypatch
):
    monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path))
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    photos = street.photos[:40].with_columns(
        street.photos["path"][:40].scatter(39, str(tmp_path / "broken.png"))
    )
    model = tiny("m3pa", photos=photos).fit(street.places[:30])
    assert model.annotate(street.places[30:45])["photos_used"].to_list() == [1] * 9 + [0] * 6
    assert model.summary.gaps == {"a photo": 9, "no photo": 6}
    assert model.model.backbones.resnet.encoded_count == 39


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"path": ["a.jpg"], "east": [1]}, "needs the columns path, lon and lat"),
        ({"path": ["a.jpg"], "lon": [0], "lat": [0]}, "None of the 1 photos has a position"),
        ({"path": ["https://example.org/a.jpg"], "lon": [1], "lat": [1]}, "never fetched"),
    ],
)
def test_unusable_photos_are_explained(table, message):
    with pytest.raises(PlacekindError, match=message):
        StreetPhotos(table)
