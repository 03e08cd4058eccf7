"""The pages, as a person uses them."""

import io
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import httpx
import polars as pl
import pytest
from fastapi import FastAPI, Request, Response
from PIL import Image
from reviews import annotated, context, page_of, running
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from towns import town

from placekind import PlaceClassifier, evaluate, write_report
from placekind.estimator.predictions import IN_A_PATTERN
from placekind.review.rating import Comparison
from placekind.review.store import Store
from placekind.web import review_page
from placekind.web.api import make_app

MARKUP = '<img src=x onerror="document.title=1"><b>'


def suspects():
    """An audit of 30 places, so that the order is that of the rows."""
    row = pl.int_range(30)
    return town(30).select(
        osm_id=pl.format("node/{}", row + 1),
        name=pl.when(row % 10 == 9)
        .then(pl.lit("Café Twin"))
        .otherwise(pl.format("Place {}.", row)),
        lon=24.9 + row % 6 * 2e-4,
        lat=60.2 + row // 6 * 1e-4,
        category=pl.when(row < 20).then(pl.lit("shop=books")).otherwise(pl.lit("amenity=bank")),
        note=pl.lit(MARKUP),
        predicted_category=pl.when(row % 2 == 0)
        .then(pl.lit("amenity=cafe"))
        .otherwise(pl.lit("amenity=bar")),
        confidence=0.6,
        needs_review=row < 24,
        alternatives=pl.lit('{"amenity=pub": 0.2}'),
        suspicion=1 - row / 30,
        evidence=pl.when(row.is_in([20, 22])).then(pl.lit(IN_A_PATTERN)),
    )


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "decisions")


@pytest.fixture
def page(person, serve, store):
    person.open(address := serve(*page_of(suspects(), store)))
    person.sees("#text", "Place 0.")
    return address


def decided(store):
    return [decision.category for decision in store.decisions()]


def choose(person, name, text):
    Select(person.find(name)).select_by_visible_text(text)


def test_labels_refit_the_model_survive_a_kill_and_keep_the_other_kinds(
    person, placekind, helsinki
):
    if person.browser.name != "chrome":
        pytest.skip("slow, and nothing in it depends on the browser")
    pl.read_csv(helsinki).drop("category").head(300).write_csv("city.csv")
    assert placekind("places", "annotate", "city.csv", "-o", "out.csv").code == 0
    with running("review", "out.csv", "--no-browser") as (_, address):
        person.open(address)
        person.sees("#accuracy", "Estimated accuracy")
        person.press(*"aaaaaaaaasaau")  # As quickly as a keyboard can.
        person.sees("#progress", "10 of 300 done")
        person.sees("#accuracy", "with 1")
        assert person.complaints() == []
    with running("review", "out.csv", "--no-browser", "--no-learn") as (_, address):
        person.open(address)
        person.sees("#progress", "10 of 300 done")
        exported = person.download("#export", "out-reviewed.csv")
    assert placekind("review", "out.csv", "--export", "same.csv").code == 0
    assert Path("same.csv").read_bytes() == exported.read_bytes()
    run = placekind("places", "annotate", "same.csv", "-o", "again.csv")
    assert "603 categories, and 10 labelled" in run.err
    again = pl.read_csv("again.csv")
    assert set(
        again.filter(pl.col("name").str.starts_with("Hotel"))["predicted_category"].drop_nulls()
    ) == {"tourism=hotel"}


def test_filters_search_and_the_map_find_rows_and_a_reload_keeps_the_place(person, page):
    person.sees("#progress", "24 flagged left")
    person.sees("#about", "node/1 · 60.20000, 24.90000")
    person.sees(".cells td", MARKUP)
    assert "node=1#" in person.find("#links a").get_attribute("href")
    choose(person, "[name=label]", "amenity=bank")
    person.sees("#found", "1 of 10 rows")
    choose(person, "[name=prediction]", "amenity=bar")
    person.sees("#found", "1 of 5 rows")
    choose(person, "[name=flag]", "Not flagged")
    person.sees("#found", "1 of 3 rows")
    person.press(Keys.DOWN)
    person.sees("#text", "Place 27.")
    person.browser.refresh()
    person.sees("#found", "2 of 3 rows")
    person.find("#clear").click()
    person.press("/", "twin CAFE", Keys.ENTER)
    person.sees("#found", "1 of 3 rows")
    person.sees(".leaflet-tooltip.own", "Café Twin")
    boxes = person.boxes(".leaflet-tooltip")
    assert len(boxes) > 3
    for number, a in enumerate(boxes):
        for b in boxes[:number]:
            assert min(a["right"], b["right"]) <= max(a["left"], b["left"]) or min(
                a["bottom"], b["bottom"]
            ) <= max(a["top"], b["top"])

    def a_dot_opens_its_place():  # The search's last letters may still be redrawing the dots.
        with suppress(StaleElementReferenceException):
            dot = person.find("path.leaflet-interactive:nth-child(2)")
            ActionChains(person.browser, duration=0).click(dot).pause(0.2).perform()
        return person.texts("#text")[0].startswith("Place ")

    person.until(a_dot_opens_its_place)
    assert person.browser.title == "placekind review"
    assert person.complaints() == []


def test_bulk_decisions_are_shown_first_and_undone_in_one_step(person, page, store):
    person.press("1")
    choose(person, "#patterns", "10 shop=books → amenity=cafe")
    person.sees("#found", "of 10 rows")
    person.press("b")
    person.sees("#preview-note", "9 amenity=cafe. 1 more")
    assert (len(person.texts("#preview tr")), len(decided(store))) == (10, 1)
    person.press(Keys.ENTER)
    person.sees("#progress", "10 of 30 done")
    person.press("u")
    person.sees("#message", "Took back 9")
    assert decided(store) == ["amenity=pub"]
    choose(person, "#patterns", "2 amenity=bank → amenity=cafe, every time")
    person.sees("#found", "of 2 rows")
    person.open(page + "#row=9")
    person.sees("#namesakes", "All 3")
    person.press("n")
    person.sees("#preview-note", "3 amenity=bar")
    person.find("#for-all").clear()
    person.find("#for-all").send_keys("bakery", Keys.ENTER)
    person.sees("#preview-note, #answers", "shop=bakery")
    person.press("1")
    person.sees("#preview-note", "3 ")
    person.find("#confirm").click()
    person.sees("#progress", "4 of 30 done")
    assert len(set(decided(store)[1:])) == 1
    assert decided(store)[-1].endswith("=bakery")
    challenge = person.download("#maproulette", "out-challenge.geojson").read_text()
    assert challenge.count("suggested_category") == 4


def test_a_double_click_is_one_decision_and_enter_is_not_the_last_button(person, page, store):
    person.double_click(".choice")
    person.sees("#text", "Place 1.")
    person.find("#skip").click()
    person.press(Keys.ENTER)
    person.sees("#text", "Place 3.")
    person.find("#undo").click()
    person.press(Keys.ENTER, Keys.ENTER)
    person.sees("#text", "Place 4.")
    assert decided(store) == ["amenity=cafe", None, "amenity=cafe", "amenity=bar"]
    person.sees("#progress", "3 of 30 done, 21 flagged left, 1 skipped")


def test_a_typed_category_is_matched_or_asked_about(person, page, store):
    assert person.run("return categories.options.length") >= 603
    person.press("c", "fast food", Keys.ENTER)
    person.sees("#text", "Place 1.")
    person.press("c", "resturant", Keys.ENTER)
    person.sees("#answers", "amenity=restaurant")
    assert len(decided(store)) == 1
    person.press("1")
    person.sees("#text", "Place 2.")
    person.press("c", "<i>kiosque à zzz", Keys.ENTER)
    person.sees("#answers", "a new category")
    person.press("n")
    person.sees("#text", "Place 3.")
    person.press("c", "left over", Keys.ESCAPE, Keys.DOWN)
    person.sees("#text", "Place 4.")
    assert person.find("#category").get_attribute("value") == ""
    assert decided(store) == ["amenity=fast_food", "amenity=restaurant", "<i>kiosque à zzz"]
    assert not person.browser.find_elements("css selector", "img, i")


def test_a_decision_shows_and_is_kept_from_enter_skip_and_other_tabs(
    person, page, store, serve, tmp_path
):
    person.press("1", Keys.UP)
    person.sees("#decision", "Decided: amenity=pub")
    person.press(Keys.ENTER, Keys.UP, "s", Keys.DOWN)
    person.sees("#text", "Place 2.")
    httpx.post(page + "rows/2", json={"category": "shop=tea"}, trust_env=False)  # Another tab.
    person.press(Keys.ENTER)
    person.sees("#message", "another tab")
    person.sees("#decision", "shop=tea")
    assert decided(store) == ["amenity=pub", "shop=tea"]
    exported = person.download("#export", "out-reviewed.csv")
    person.open(serve(*page_of(exported, Store(tmp_path / "new"))))
    person.sees("#progress", "2 of 30 done")
    person.sees("#text", "Place 1.")


def test_a_locked_file_gives_an_error_and_keeps_the_typed_text(person, page, store):
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        person.press("c", "restaurant", Keys.ENTER)
        person.sees("#message", "locked")
    assert (decided(store), person.texts("#text")) == ([], ["Place 0."])
    person.press("c", Keys.ENTER)
    person.sees("#text", "Place 1.")
    assert decided(store) == ["amenity=restaurant"]


def test_a_phone_has_the_list_and_can_move_and_export(person, page, serve):
    # A browser's own window cannot be made that narrow.
    person.browser.set_window_size(500, 800)
    try:
        person.run("document.documentElement.style.width = '360px'")
        person.find("#next").click()
        person.sees("#text", "Place 1.")
        person.find("#queue li:nth-child(5)").click()
        person.sees("#text", "Place 4.")
        assert max(box["right"] for box in person.boxes("button, select, li, #map")) <= 360
    finally:
        person.browser.set_window_size(1300, 900)


def test_posts_keep_their_photos_in_other_folders(
    person, placekind, serve, store, post_model, posts
):
    Path("in").mkdir()
    for path in posts["image"][:4]:
        Path("in", Path(path).name).write_bytes(Path(path).read_bytes())
    names = pl.col("image").str.replace(".*/", "")
    posts[:4].select(names, text=pl.lit("sunny #SundayFun")).write_csv("in/posts.csv")
    post_model.save("model")
    run = placekind("posts", "annotate", "in/posts.csv", "-o", "a/b/out.csv", "--model", "model")
    assert run.code == 0
    assert pl.read_csv("a/b/out.csv")["placekind_photo_folder"][0] == "../../in"
    person.open(serve(*page_of("a/b/out.csv", Store(Path("a/b/out.csv.decisions")))))
    person.sees("#tags", "#sundayfun")
    person.press("a")
    person.sees("#progress", "1 of 4")
    assert placekind("review", "a/b/out.csv", "--export", "c/decided.csv").code == 0
    saved = shutil.copy(person.download("#export", "out-reviewed.csv"), "a/b")
    assert pl.read_csv(saved)["placekind_photo_folder"].to_list() == ["../../in"] * 4
    for table in (saved, "c/decided.csv"):
        person.open(serve(*page_of(table, store)))
        person.until(lambda: person.run("return document.images[0]?.naturalWidth") == 30)


def test_base_tiles_keep_to_openstreetmaps_policy(person, serve, store, monkeypatch):
    stand_in, asked = FastAPI(), []
    Image.new("RGB", (256, 256), "beige").save(tile := io.BytesIO(), "PNG")

    @stand_in.get("/{z}/{x}/{y}.png")
    def tiles(z: int, x: int, y: int, request: Request):
        headers = request.headers
        asked.append(((z, x, y), headers.get("referer")))
        is_polite = headers.get("referer") and headers.get("user-agent") and z <= 19
        if not is_polite or "no-cache" in headers.get("cache-control", "") + headers.get(
            "pragma", ""
        ):
            return Response(status_code=403)
        return Response(
            tile.getvalue(), media_type="image/png", headers={"Cache-Control": "max-age=604800"}
        )

    def are_loaded():
        shown = person.browser.find_elements("css selector", ".leaflet-tile")
        return shown and all(own.get_property("naturalWidth") for own in shown)

    monkeypatch.setattr(review_page, "OSM_TILES", serve(stand_in, "/{z}/{x}/{y}.png"))
    app, path = page_of(suspects(), store, "osm")
    address = serve(app)
    for _ in range(2):
        person.open(address + path)
        person.until(are_loaded)
    assert {referer for _, referer in asked} == {address + "/"}  # Without the page's key.
    assert len(asked) == len(set(asked)) <= 30  # Each once, and only those in view.
    person.sees(".leaflet-control-attribution", "© OpenStreetMap contributors")
    assert person.find(".leaflet-control-attribution a[href$='/copyright']")


def test_raters_mark_blind_can_go_back_and_then_see_the_scores(person, serve, store):
    first, second = (
        context(annotated().with_columns(predicted_category=pl.lit(c))) for c in ("cafe", "zoo")
    )
    comparison = Comparison(
        first, {"first-method": first.table, "second-method": second.table}, store, 3
    )
    person.open(serve(*review_page.make_page(comparison, Path("a.csv"), None)))
    person.until(lambda: person.run("return !!start.onsubmit"))
    person.find("#rater").send_keys("one", Keys.ENTER)

    def mark(number):
        person.sees("#progress", f"one: {number} of 3")
        assert "-method" not in person.browser.page_source
        person.press("12" if person.texts(".prediction b")[0] == "cafe" else "34")

    mark(1)
    person.sees("label", "Coherent with the name and surroundings")
    person.double_click("#save")
    mark(2)
    person.press(Keys.ENTER)
    person.sees("#progress", "3 of 3")
    person.find("#back").click()
    person.press("u", Keys.ENTER, Keys.ENTER)
    person.sees("#progress", "3 of 3")
    person.press(Keys.ENTER)
    person.sees("#scores-table td", "66.7")
    person.press("u")
    mark(3)
    person.press(Keys.ENTER)
    person.sees("#scores-table td", "100")
    assert comparison.scores().select("rows", "accuracy", "coherence").rows() == [
        (3, 100, 100),
        (3, 0, 0),
    ]
    assert person.complaints() == []


def test_the_servers_own_page_works_offline_and_takes_text_alone(person, serve, post_model):
    person.open(serve(make_app(post_model.model)))
    person.sees(".opblock-summary-path", "upload")
    block = "[id*=upload]"
    for control in (".opblock-summary-control", ".try-out__btn", ".execute"):
        person.sees(f"{block} {control}")
        person.run("arguments[0].click()", person.find(f"{block} {control}"))
    person.sees(".live-responses-table", "predicted_category")
    assert person.complaints() == []


@pytest.mark.usefixtures("short_training")
def test_the_report_names_its_input_and_explains_the_diagonal(person, serve, tmp_path):
    town(100).write_csv(tmp_path / "my town.csv")
    write_report(
        evaluate(PlaceClassifier("wtf"), tmp_path / "my town.csv"), tmp_path / "report.html"
    )
    person.open((tmp_path / "report.html").as_uri())
    person.sees("h1", "my town.csv")
    person.sees("figure", "confidence equals accuracy")
