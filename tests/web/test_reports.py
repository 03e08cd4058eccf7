"""The reports of `count` and `evaluate`, as a reader sees them on a phone and on a desktop."""

import re

import polars as pl
import pytest
from towns import town

from placekind import evaluate, write_count_report, write_report

# Browsers keep their windows wider than a phone, so the page is shown in a frame.
FRAME = '<iframe src="{}" style="width: {}px; height: 800px; border: 0"></iframe>'
SMALLEST_TEXT = """
const scale = ({ a, b } = { a: 1, b: 0 }) => Math.hypot(a, b)
return Math.min(...[...document.querySelectorAll("p, td, th, small, figcaption, text")]
  .filter((node) => node.checkVisibility())
  .map((node) => parseFloat(getComputedStyle(node).fontSize) * scale(node.getScreenCTM?.())))
"""
COLOURS = """
const [selector, property] = arguments
return [...document.querySelectorAll(selector)].map((node) => getComputedStyle(node)[property])
"""


@pytest.fixture(scope="module")
def folder(place_model, tmp_path_factory):
    """Of 600 places, 180 have a label, 33 were drawn at random, and 3 have a stray position."""
    folder, row = tmp_path_factory.mktemp("reports"), pl.int_range(600)
    picks = pl.when(row < 33).then(pl.lit("random")).when(row < 180).then(pl.lit("chosen"))
    places = town(600, seed=3).with_columns(
        category=pl.when(row < 180).then("category"),
        lon=pl.when(row < 3).then(row * 10).otherwise("lon"),
        side=pl.when(row % 6 == 0).then(pl.lit("small")).otherwise(pl.lit("large")),
        review_pick=picks,
        review_decision=pl.when(row < 180).then(pl.lit("accepted")),
    )
    place_model.count(places, by="side")
    write_count_report(place_model.summary, folder / "counts.html")
    place_model.summary.overall.write_csv(folder / "counts.csv")
    write_report(evaluate(place_model, town(100, seed=4)), folder / "evaluation.html")
    return folder


@pytest.mark.parametrize("page", ["counts.html", "evaluation.html"])
def test_a_report_fits_the_screen_in_letters_that_can_be_read(page, person, folder):
    for width in (390, 1280):
        (frame := folder / f"{width}-{page}").write_text(FRAME.format(page, width))
        person.open(frame.as_uri())
        person.browser.switch_to.frame(0)
        person.sees("h1")
        assert person.run("return document.documentElement.scrollWidth") <= width
        assert person.run(SMALLEST_TEXT) >= 12
        person.browser.switch_to.default_content()


def test_the_count_report_can_be_read_alone(person, folder):
    person.open((folder / "counts.html").as_uri())
    opening = " ".join(person.texts("p")[0].split())
    assert "a random sample of 33 labelled places" in opening
    assert "The other 147 labels were not part of that sample" in opening
    name, estimate, low, high = pl.read_csv(folder / "counts.csv").row(0)
    assert person.texts("td")[:3] == [name, str(estimate), f"{low} to {high}"]

    assert person.texts(".group h3") == ["large (500 places)", "small (100 places)"]
    estimates = map(int, person.texts(".group td:nth-child(2)"))
    scales = [
        box["width"] / n for box, n in zip(person.boxes(".group rect"), estimates, strict=True)
    ]
    assert max(scales) < 1.05 * min(scales)

    assert min(box["width"] for box in person.boxes(".map g")) > 200
    assert "leaves out 3 far from the rest" in person.texts("figcaption")[0]
    dots = person.run(COLOURS, ".map g path", "stroke")[1:]
    assert person.run(COLOURS, ".legend circle", "fill") == dots


def test_the_evaluation_report_opens_with_sentences_and_explains_its_figures(person, folder):
    person.open((folder / "evaluation.html").as_uri())
    how, found = (" ".join(text.split()) for text in person.texts("p")[:2])
    assert "on 100 labelled places in 6 categories" in how
    low, share, high = (
        float(re.search(r"for (.+?)% .*? (\S+)% to (\S+)%", found)[at]) for at in (2, 1, 3)
    )
    assert low < share <= high
    assert f"{share:.1f}" in person.texts("td")
    assert len(person.texts("td small")) == len(person.texts("h2 + p + div td.word")) == 13
