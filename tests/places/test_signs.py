import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

from placekind import PlaceClassifier, PlacekindError, extras, load, open_table, unmatched_signs
from placekind.encoders import ocr
from placekind.encoders.ocr import Line
from placekind.fitted import FITTED
from placekind.knowledge.world import World
from placekind.places.data import Places
from placekind.places.look import has_lookalike
from placekind.places.photos import StreetPhotos
from placekind.places.signs import SignReader, outline, wording
from placekind.review.annotated import Annotated
from placekind.review.context import Context

CATEGORIES = ["Pharmacy", "Bakery", "Restaurant", "Bank"]
METRE = 1 / 111_195  # In degrees, at the equator.


def storefront(path, name="", below="", east=None, colour="darkgreen"):
    """Draw a sign, and tag the photo as taken some metres `east` of 10 E, 1 N."""
    photo, exif = Image.new("RGB", (384, 224), colour), Image.Exif()
    for text, height, size in ((name, 60, 34), (below, 104, 22)):
        font = ImageFont.load_default(size)
        ImageDraw.Draw(photo).text((192, height), text, "white", font, anchor="mm")
    if east is not None:
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (1, 0, 0), 3: "E", 4: (10, 0, 3600 * METRE * east)}
    photo.save(path, exif=exif)
    return str(path)


def line(text, thickness=0.05, y=0.4, confidence=0.99, second=()):
    return Line([(text, confidence), *second], 0.5, y, 0.3, thickness)


def choose(*lines):
    return SignReader(World.load(), FITTED).choose(lines)


def texts(*lines):
    return [sign.text for sign in choose(*lines)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey") / "PHOTOS"
    (folder / ".thumbnails").mkdir(parents=True)
    storefront(folder / "1.jpg", "City Pharmacy", "OPEN", east=0)
    storefront(folder / "2.jpg", "CITY PHARMACY", east=8)
    storefront(folder / "3.jpg", "City Pharmacy", east=500)
    storefront(folder / "4.jpg", "Marlowe", "Bakery", east=12)
    storefront(folder / "5.jpg", "Luigi Pizzeria")
    storefront(folder / "6.jpg", east=40)
    storefront(folder / ".thumbnails" / "1.jpg")
    (folder / "7.jpg").write_bytes(b"cut short")
    return folder


@pytest.fixture
def classifier(backbone):
    return PlaceClassifier(categories=CATEGORIES, photo_backbone=backbone)


@pytest.fixture(autouse=True)
def _no_trust_in_the_tiny_model(monkeypatch):
    """Its looks are random."""
    monkeypatch.setitem(FITTED["signs"], "look_weight", 1.0)


def test_a_folder_becomes_a_map(placekind, folder, backbone, tmp_path):
    options = "--categories", ",".join(CATEGORIES), "--photo-backbone", backbone
    run = placekind("places", "annotate", folder, *options, "-o", "map.geojson")
    assert run.code == 0, run.err
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    rows = pl.DataFrame([feature["properties"] for feature in features])
    assert rows["image"].to_list() == [f"PHOTOS/{number}.jpg" for number in range(1, 8)]
    assert features[3]["geometry"]["coordinates"] == pytest.approx([10 + 12 * METRE, 1], abs=1e-6)
    signs = ["City Pharmacy", "CITY PHARMACY", "City Pharmacy", "Marlowe", "Luigi Pizzeria"]
    assert rows["sign_text"].to_list() == [*signs, None, None]
    assert rows["predicted_category"][:5].to_list() == [*["Pharmacy"] * 3, "Bakery", "Restaurant"]
    assert rows["place_number"].to_list() == [1, 1, 2, 3, 4, 5, 6]
    *fine, unplaced, unsigned, broken = rows["photo_problem"]
    assert (fine, unplaced, unsigned) == ([None] * 4, "no position", "no legible sign")
    assert broken.startswith("damaged")
    assert rows["needs_review"][5:].all()

    context = Context(Annotated.read(open_table("map.geojson"), {}), StreetPhotos())
    shown = context.describe(3)
    assert (shown["text"], shown["sign_text"], shown["photos"]) == ("Marlowe", "Marlowe", 1)
    assert context.photo(3, 0).startswith(b"\xff\xd8")

    assert placekind("places", "annotate", "map.geojson", *options, "-o", "again.csv").code == 0
    again = pl.read_csv(tmp_path / "again.csv")
    assert again["sign_text"].to_list() == rows["sign_text"].to_list()
    assert not [name for name in again.columns if name.endswith(("_sign_text", "_photo_problem"))]


def test_a_table_of_photos_gets_their_positions_and_is_read_once(folder, classifier, monkeypatch):
    table = pl.DataFrame({"Photo": [str(folder / "4.jpg"), None, "gone.jpg"]})
    found = classifier.annotate(table)
    assert found["lat"].to_list() == [1, None, None]
    assert found["photo_problem"].to_list() == [None, "no photo", "no such file"]
    monkeypatch.delattr(ocr.TextReader, "_lines")
    assert classifier.annotate(table).equals(found)


def test_a_place_in_two_photos_is_counted_once(folder, classifier):
    assert classifier.count(folder)["estimate"].sum() == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("cells", [["https://a.test/1.jpg", "File:2.jpg"], [b"\xff\xd8", None]])
def test_a_column_of_photos_that_are_no_files_changes_nothing(classifier, cells):
    table = pl.DataFrame({"name": ["Bank", "Inn"], "image": cells})
    assert classifier.annotate(table).drop("image").equals(classifier.annotate(table.drop("image")))


def test_without_the_extra_only_nameless_photos_are_refused(folder, classifier, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "signs", ("absent",))
    named = {"name": "City Bank", "image": str(folder / "1.jpg")}
    assert classifier.predict(named).tolist() == ["Bank"]
    with pytest.raises(PlacekindError, match=r"\.\[signs\]"):
        classifier.annotate(folder)


def test_labels_teach_the_look_and_a_saved_model_keeps_it(tmp_path, backbone):
    colours = [(200 + n, n, n) if n % 4 > 1 else (n, n, 200 + n) for n in range(46)]
    paths = [tmp_path / f"{number}.png" for number in range(46)]
    for path, colour in zip(paths, colours, strict=True):
        Image.new("RGB", (16, 16), colour).save(path)
    labels = ["Zone A" if red >= 200 else "Zone B" for red, _, _ in colours]
    table = pl.DataFrame({"image": map(str, paths), "category": labels})
    PlaceClassifier(photo_backbone=backbone).fit(table[:40]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(table[40:].drop("category")).tolist() == table["category"][40:].to_list()
    assert len(model.predict(["City Bank"])) == 1


def test_two_photos_of_a_chain_do_not_stand_for_new_names():
    looks = np.vstack([np.eye(8), np.eye(8)[0] + 0.1 * np.eye(8)[1], np.zeros((2, 8))])
    rows = pl.DataFrame({"look": looks}).with_columns(name=pl.lit(""), lon=0, lat=0, is_read=True)
    assert np.flatnonzero(has_lookalike(Places.of(rows), np.arange(11), FITTED)).tolist() == [0, 8]


def test_the_look_needs_no_labels(tmp_path, classifier, monkeypatch):
    monkeypatch.setitem(FITTED["signs"], "look_weight", 1e4)
    Image.new("RGB", (16, 16), "red").save(path := tmp_path / "red.png")
    backbones = classifier.model.backbones
    [look] = backbones.joint_photos.encode([str(path)])

    def vectors(prompts):  # Only a bakery looks like the photo.
        return (look if "Bakery" in prompt else -look for prompt in prompts)

    monkeypatch.setattr(backbones.joint_texts, "encode", vectors)
    assert classifier.predict({"image": str(path)}).tolist() == ["Bakery"]


@pytest.mark.parametrize(
    "other",
    [
        "OPEN",
        "Now open!",
        "OTKPbITO",
        "$4.99",
        "50% off",
        "99 руб",
        "© Google",
        "555-0142",
        "营业中",
    ],
)
def test_a_notice_or_a_price_is_never_the_sign(other):
    assert texts(line(other, thickness=0.2), line("Open Sesame")) == ["Open Sesame"]


def test_signs_rank_by_size_and_familiarity_and_a_stamp_is_none():
    assert texts(line("Deli"), line("Marlowe", 0.1)) == ["Marlowe", "Deli"]
    assert texts(line("Xqzjwvk", 0.055), line("Marlowe")) == ["Marlowe", "Xqzjwvk"]
    assert texts(line("Studio Lumen", 0.02, y=0.02)) == []


def test_misread_words_are_mended():
    misread = line("Marlowe PHARMAGY", confidence=0.9)
    assert wording(choose(misread)) == "Marlowe pharmacy"
    assert wording(choose(line("Puella"))) == "Puella"
    assert texts(line("ANTEKA")) == ["АПТЕКА"]
    assert texts(line("CTOJIOBR", confidence=0.8, second=[("СТОЛОВАЯ.", 0.9)])) == ["СТОЛОВАЯ"]
    assert texts(line("NEW BALANCE", second=[("МЕУУ ВАГАМСЕ", 0.8)])) == ["NEW BALANCE"]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_tesseract_gives_each_line_a_second_reading(folder, monkeypatch):
    monkeypatch.setattr(ocr, "TESSERACT_LANGUAGES", {"eng"})
    [lines] = ocr.TextReader(ocr.Cache()).read([str(folder / "4.jpg")])
    assert [outline(found.readings[1][0]) for found in lines] == ["marlowe", "bakery"]


def test_street_signs_go_to_their_own_places(placekind, folder, tmp_path):
    def table(key, *rows):
        found = pl.DataFrame(rows, [key, "lon"], orient="row")
        return found.with_columns(lon=10 + pl.col("lon") * METRE, lat=1.0)

    # Marlowe's photo is taken from before its nameless neighbour. The last two stand too close.
    places = table("name", ("Marlow", 0), ("", 10), ("", 300), ("", 900), ("", 901))
    spots = ("4.jpg", 10), ("5.jpg", 303), ("1.jpg", 600), ("2.jpg", 605), ("3.jpg", 900)
    photos = table("path", *((str(folder / name), east) for name, east in spots))
    found = PlaceClassifier(categories=CATEGORIES, photos=photos).annotate(places)
    assert found["sign_text"].to_list() == ["Marlowe", None, "Luigi Pizzeria", None, None]
    assert found["predicted_category"][[0, 2]].to_list() == ["Bakery", "Restaurant"]
    assert found["name"].equals(places["name"])
    assert unmatched_signs(places, photos)["sign_text"].to_list() == ["City Pharmacy"]

    places.write_csv(tmp_path / "places.csv")
    photos.write_csv(tmp_path / "photos.csv")
    assert placekind("places", "signs", "places.csv", "-o", "new.csv").code == 2
    placekind("places", "signs", "places.csv", "--photos", "photos.csv", "-o", "new.csv")
    assert (tmp_path / pl.read_csv(tmp_path / "new.csv")["image"].item()).samefile(folder / "1.jpg")
