"""The pages, as a person uses them."""

import io
import json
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
from placekind.knowledge.world import World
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
    assert f"{len(World.load().kinds)} categories, and 10 labelled" in run.err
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
    person.sees(".leaflet-tooltip.current", "Café Twin")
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
    choose(person, "[name=pattern]", "10 shop=books → amenity=cafe")
    person.sees("#found", "of 10 rows")
    person.press("b")
    person.sees("#preview-note", "9 amenity=cafe. 1 more")
    assert (len(person.texts("#preview tr")), len(decided(store))) == (10, 1)
    person.press(Keys.ENTER)
    person.sees("#progress", "10 of 30 done")
    person.press("u")
    person.sees("#message", "Took back 9")
    assert decided(store) == ["amenity=pub"]
    choose(person, "[name=pattern]", "2 amenity=bank → amenity=cafe, every time")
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


LONG = "Dining and Drinking > Restaurant > Asian Restaurant > Japanese Restaurant > Sushi Bar"
CONTROLS = "header button, #filters > *, #pad .controls > *, .choice, .leaflet-control-zoom, #links"
SCREENS = [(390, 700), (1280, 720), (1366, 650)]


def uneven():
    """Rows whose names, choices and columns differ in length."""
    row = pl.int_range(30)
    return suspects().with_columns(
        name=pl.when(row == 1).then(pl.lit("A very long name " * 4)).otherwise("name"),
        predicted_category=pl.when(row == 1).then(pl.lit(LONG)).otherwise("predicted_category"),
        category=pl.when(row != 2).then("category"),
        alternatives=pl.when(row == 1).then(pl.lit('{"a": 0.1, "b": 0.1, "c": 0.1}')),
        tags=pl.lit(json.dumps({f"key{n}": "a value " * 9 for n in range(45)})),
    )


@pytest.mark.parametrize("screen", SCREENS, ids=str)
def test_no_control_moves_and_two_clicks_do_one_thing_twice(screen, person, serve, store):
    person.resize(*screen)
    person.open(serve(*page_of(uneven(), store, refit=lambda *_: None)))
    person.sees("#accuracy", "refitting")
    boxes = person.boxes(CONTROLS)
    person.run("accuracy.append(' and so on'.repeat(50))")
    for text in ("A very long", "Place 2."):
        person.press(Keys.DOWN)
        person.sees("#text", text)
        assert person.boxes(CONTROLS) == boxes
        assert person.can_read("#text, .choice b, #skip, #export")
    person.press(Keys.UP, Keys.UP)
    person.sees("#text", "Place 0.")
    person.double_click("#skip")
    person.sees("#progress", "2 skipped")
    assert (decided(store), person.boxes(CONTROLS)) == ([None, None], boxes)
    person.double_click("#undo")
    person.sees("#text", "Place 0.")
    person.double_click("#next")
    person.sees("#text", "Place 2.")
    assert decided(store) == []


@pytest.mark.parametrize("screen", SCREENS[:2], ids=str)
def test_the_next_row_starts_at_its_top_and_its_tags_are_whole(screen, person, serve, store):
    person.resize(*screen)
    person.open(serve(*page_of(uneven(), store)))
    person.sees(".cells td", "tags key44")
    person.run("document.querySelector('.cells tr:last-child').scrollIntoView({block: 'center'})")
    assert person.can_read(".cells tr:last-child td")
    person.find("#row-4").click()
    person.sees("#text", "Place 4.")
    assert person.run("return sheet.scrollTop + evidence.scrollTop") == 0
    assert person.can_read("#text, .legend")


def test_the_list_shows_labels_and_stays_under_the_pointer(person, page):
    person.sees("#row-1", "shop=books → amenity=bar")
    box = person.boxes("#row-9")
    person.find("#row-9").click()
    person.sees("#text", "Café Twin")
    assert person.boxes("#row-9") == box


def test_typing_in_a_filter_filters_and_decides_nothing(person, page, store):
    person.press("/", Keys.TAB, "bank")
    person.sees("#found", "1 of 10 rows")
    person.press(Keys.TAB, Keys.DOWN, Keys.DOWN)
    person.sees("#text", "Place 20.")
    person.sees("#found", "1 of 5 rows")
    person.press(Keys.ENTER, "k")
    person.sees("#progress", "1 of 30 done")
    assert [decision.action for decision in store.decisions()] == ["kept"]


def test_undo_takes_back_only_what_its_tab_decided(person, page, store):
    person.press("1")
    person.sees("#text", "Place 1.")
    first = person.browser.current_window_handle
    person.run("window.open(location.href)")  # It starts with a copy of the first one's storage.
    person.browser.switch_to.window(person.until(lambda: person.browser.window_handles[1:])[0])
    person.sees("#text", "Place 1.")
    person.press("a")
    person.sees("#text", "Place 2.")
    person.browser.close()
    person.browser.switch_to.window(first)
    person.browser.refresh()
    person.sees("#progress", "2 of 30 done")
    person.press("u", "u")
    person.sees("#message", "nothing to undo in this tab")
    assert decided(store) == ["amenity=bar"]


def test_a_typed_category_is_spelt_like_the_tables_labels(person, serve, store):
    bare = suspects().with_columns(pl.col("category").str.replace(".*=", ""))
    person.open(serve(*page_of(bare, store)))
    person.sees("#text", "Place 0.")
    person.press("c", "hotel", Keys.ENTER)
    person.sees("#text", "Place 1.")
    assert decided(store) == ["hotel"]


def test_enter_twice_never_adds_to_a_list(person, serve, store):
    listed = suspects().with_columns(
        category=pl.lit("Retail"), predicted_category=pl.lit("Other"), alternatives=None
    )
    person.open(serve(*page_of(listed, store, categories=["Eating out", "Retail", "Other"])))
    person.sees("#text", "Place 0.")
    person.press("c", "eateries", Keys.ENTER)
    person.sees("#answers button:first-child", "Eating out")
    person.press(Keys.ENTER)
    person.until(lambda: person.run("return document.activeElement === category"))
    assert decided(store) == []
    person.find("#category").clear()
    person.press("c", "retial", Keys.ENTER)
    person.sees("#question-title", "Did you mean")
    person.press(Keys.ENTER)
    person.sees("#text", "Place 1.")
    assert decided(store) == ["Retail"]


def test_a_tab_of_an_earlier_run_says_what_to_open(person, serve, store):
    runs = [page_of(suspects(), store) for _ in range(2)]

    async def latest_run(scope, receive, send):
        await runs[0][0](scope, receive, send)

    person.open(serve(latest_run, runs[0][1]))
    person.sees("#text", "Place 0.")
    runs.pop(0)
    person.press("a")
    person.sees("#message", "nothing was saved just now")
    person.browser.refresh()
    person.sees("body", "Open the new address")
    assert decided(store) == []


def test_a_dot_is_a_detour_and_an_id_is_found_as_it_is_shown(person, serve, store):
    table = suspects().with_columns(osm_type=pl.lit("way"), osm_id=pl.int_range(30) + 100)
    person.open(serve(*page_of(table, store)) + "#row=14")
    person.sees("#about", "way/114")
    for key, done in ((Keys.DOWN, 0), ("a", 1)):
        dot = person.find("path.leaflet-interactive:nth-child(2)")
        ActionChains(person.browser, duration=0).click(dot).perform()
        person.sees("#about", "opened from the map")
        assert person.texts("[aria-current] span") == ["Place 14."] != person.texts("#text")
        person.press(key)
        person.sees("#text", "Place 14.")
        assert len(decided(store)) == done
    person.press("/", "way/120")
    person.sees("#text", "Place 20.")


def test_the_rows_of_a_pattern_say_why_they_are_suspect(person, serve, store):
    person.open(serve(*page_of(suspects().with_columns(confidence=0.8), store)))
    person.sees("#reasons", "labelled shop=books, but the model is 80% sure of amenity=cafe")
    choose(person, "[name=pattern]", "3 amenity=bank → amenity=cafe")  # None of them is flagged.
    person.sees("#text", "Place 24.")
    choose(person, "[name=pattern]", "2 amenity=bank → amenity=cafe, every time")
    person.sees("#reasons", "In other places, names like this are amenity=cafe")


def test_a_post_with_no_clue_is_told_apart_and_left_out_of_bulk(person, serve, store, tmp_path):
    Image.new("RGB", (900, 1200), "teal").save(tmp_path / "a.png")
    posts = {
        "text": ["Leg day " * 20, "lol"],
        "image": [str(tmp_path / "a.png"), None],
        "predicted_category": "gym",
        "text_share": [0.22, 1],
        "photo_share": [0.78, 0],
        "cannot_tell": [False, True],
    }
    person.resize(*SCREENS[0])
    person.open(serve(*page_of(pl.DataFrame(posts), store)) + "#row=0")
    person.sees("#reasons", "rests on its photo (78%) and its text (22%)")
    person.until(lambda: person.run("return document.images[0]?.naturalWidth"))
    assert person.can_read("#text, #photos img, #skip")
    person.press("b")
    person.sees("#confirm", "Decide 1 row")
    person.press(Keys.ESCAPE)
    choose(person, "[name=flag]", "No clue")
    person.sees("#reasons", "gives no clue")
    person.press(Keys.ENTER)
    person.sees("#message", "only a guess")
    assert (person.texts("#found"), decided(store)) == (["1 of 1 rows"], [])


def test_the_page_counts_down_the_random_rows_and_one_may_be_passed_over(person, serve, store):
    blank = town(200).drop("category").with_columns(predicted_category=pl.lit("bank"))
    person.open(serve(*page_of(blank, store)))
    person.sees("#progress", "Counts need 30 more random rows")
    for position in (5, 10):
        while f"{position} of 200 rows" not in (found := person.texts("#found")):
            person.press(Keys.DOWN)
            person.until(lambda: person.texts("#found") != found)
        person.sees("#about", "drawn at random")
    person.press("a")
    person.sees("#progress", "need 29 more random rows")
    person.sees("#progress", "passed over 1")
    exported = pl.read_csv(person.download("#export", "out-reviewed.csv"))
    assert sorted(exported.filter(review_pick="random")["category"].fill_null("")) == ["", "bank"]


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
    person.sees("#details", "#sundayfun")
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


def start_rating(person, address, name):
    person.open(address)
    person.until(lambda: person.run("return !!start.onsubmit"))
    person.find("#rater").send_keys(name, Keys.ENTER)


def comparison_of(table, store):
    first, second = (
        context(table.with_columns(predicted_category=pl.lit(c))) for c in ("cafe", "zoo")
    )
    methods = {"first-method": first.table, "second-method": second.table}
    comparison = Comparison(first, methods, store, 3)
    return comparison, review_page.make_page(comparison, first, Path("a.csv"))


def test_raters_mark_blind_can_go_back_and_then_see_the_scores(person, serve, store):
    comparison, page = comparison_of(annotated(), store)
    start_rating(person, address := serve(*page), "Anna")

    def mark(number):
        person.sees("#progress", f"nna: {number} of 3")
        assert "-method" not in person.browser.page_source
        person.press("12" if person.texts(".prediction b")[0] == "cafe" else "34")

    person.sees("label", "Coherent with the name and surroundings")
    person.press(Keys.ENTER)
    person.sees("#message", "Tick what is true")
    assert store.ratings() == []
    mark(1)
    person.double_click("#save")
    start_rating(person, address, "anna")
    mark(2)
    person.find("#back").click()
    person.sees("#progress", "1 of 3")
    person.press(Keys.ENTER, Keys.ENTER)  # Row 1 has its stored ticks, and row 2 its unsaved ones.
    person.sees("#progress", "3 of 3")
    person.press("0", Keys.ENTER)
    person.sees("#scores-table td", "66.7")
    person.press("u", "1", Keys.ENTER)
    scores = comparison.scores().select("rows", "raters", "accuracy", "coherence")
    assert scores.rows() == [(3, 1, 66.7, 66.7), (3, 1, 0, 0)]
    assert (person.texts("#work"), person.complaints()) == ([], [])


def test_a_rater_sees_all_of_a_post(person, serve, store):
    post = {"text": "Yum", "tags": "brunch", "place": "Joe's Diner", "alt_text": "A plate"}
    start_rating(person, serve(*comparison_of(pl.DataFrame([post]), store)[1]), "a")
    person.sees("#details", "#brunch\nTagged place: Joe's Diner\nAlt text: A plate")


@pytest.mark.parametrize("model", ["place_model", "post_model"])
def test_the_servers_page_works_offline_and_takes_its_examples(model, person, serve, request):
    app = make_app(request.getfixturevalue(model).model)
    person.open(serve(app))
    for path in app.openapi()["paths"].values():
        if "post" in path:
            block = f"[id$='{path['post']['operationId']}']"
            for control in (".opblock-summary-control", ".try-out__btn", ".execute"):
                person.sees(f"{block} {control}")
                person.run("arguments[0].click()", person.find(f"{block} {control}"))
            person.sees(f"{block} .live-responses-table")
            assert "predicted_category" in person.texts(f"{block} .live-responses-table")[0]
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
