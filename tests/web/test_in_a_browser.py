"""The pages, as a person uses them, in Chromium."""

import os
import shutil

import polars as pl
import pytest
from reviews import running
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from towns import hide_labels, town

from placekind import load, read_places

MARKUP = '<img src=x onerror="document.title=1"><b>'
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1300,800"
)


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    if not driver and not os.environ.get("PLACEKIND_REQUIRE_BROWSER"):
        pytest.skip("needs Chromium and chromedriver")
    assert driver
    options = webdriver.ChromeOptions()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # Offline.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


def wait_for(browser, selector, text=""):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
    WebDriverWait(browser, 30, 0.05).until(
        lambda _: any(text in own for own in browser.execute_script(script, selector))
    )


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def complaints(browser):
    """Errors in scripts, and whatever the page tried to load from elsewhere."""
    return [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.mark.usefixtures("short_training")
def test_from_annotate_through_review_and_export_to_train(browser, placekind, tmp_path):
    places = hide_labels(town(200)).with_columns(name=MARKUP + pl.col("name"))
    places.write_csv(tmp_path / "city.csv")
    assert placekind("places", "annotate", "city.csv", "-o", "out.csv").code == 0
    queue = pl.read_csv(tmp_path / "out.csv").with_row_index().drop_nulls("confidence")
    queue = queue.sort("needs_review", "confidence", "index", descending=[True, False, False])

    with running("review", "out.csv", "--no-browser") as (_, address):
        browser.get(address)
        wait_for(browser, "#text", queue["name"][0])
        wait_for(browser, ".leaflet-tooltip", MARKUP)
        press(browser, "a", "1", "s", "a", "u")  # As quickly as a keyboard can.
        wait_for(browser, "#progress", "3 of 40 done")
        wait_for(browser, "#text", queue["name"][3])
        press(browser, "c", "<i>kiosk", Keys.ENTER)
        wait_for(browser, "#queue small", "corrected: <i>kiosk")
        assert browser.title == "placekind review"
        assert not browser.find_elements("css selector", "img, i, h1 b")
        assert complaints(browser) == []

    with running("review", "out.csv", "--no-browser") as (_, address):  # The first was killed.
        browser.get(address)
        wait_for(browser, "#progress", "4 of 40 done")
        wait_for(browser, "#text", queue["name"][4])
        downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        browser.find_element("id", "export").click()
        WebDriverWait(browser, 30, 0.05).until(lambda _: (tmp_path / "out-reviewed.csv").exists())

    assert placekind("review", "out.csv", "--export", "same.csv").code == 0
    assert (tmp_path / "same.csv").read_bytes() == (tmp_path / "out-reviewed.csv").read_bytes()
    labels = read_places(tmp_path / "same.csv")["category"][queue["index"][:5]].to_list()
    runner_up = queue["alternatives"][1].split('"')[1]
    assert labels == [queue["predicted_category"][0], runner_up, None, "<i>kiosk", None]
    assert placekind("places", "train", "same.csv", "-o", "model").code == 0
    assert "<i>kiosk" in load(tmp_path / "model").classes_


def test_raters_mark_blind_and_then_see_the_scores(browser, placekind, posts, tmp_path):
    for method, category in {"first-method": "cafe", "second-method": "zoo"}.items():
        predicted = posts.with_columns(predicted_category=pl.lit(category))
        predicted.write_csv(tmp_path / f"{method}.csv")
    command = ("review", "first-method.csv", "--compare", "second-method.csv", "--sample", 3)
    with running(*command, "--no-browser") as (_, address):
        for rater in ("one", "two"):
            browser.get(address)
            WebDriverWait(browser, 30).until(
                lambda _: browser.execute_script("return !!start.onsubmit")
            )
            browser.find_element("id", "rater").send_keys(rater, Keys.ENTER)
            for number in (1, 2, 3):
                wait_for(browser, "#progress", f"{rater}: {number} of 3")
                WebDriverWait(browser, 30, 0.05).until(
                    lambda _: browser.execute_script("return document.images[0].naturalWidth") == 30
                )
                assert "-method" not in browser.page_source
                is_first = browser.find_element("css selector", ".prediction b").text == "cafe"
                press(browser, "12" if is_first else "34", Keys.ENTER)
            wait_for(browser, "#scores-table td", "second-method.csv")
        assert complaints(browser) == []
    assert placekind(*command, "--export", "scores.csv").code == 0
    scores = pl.read_csv(tmp_path / "scores.csv").select("raters", "accuracy", "coherence")
    assert scores.rows() == [(2, 100, 100), (2, 0, 0)]


def test_the_servers_docs_work_offline(browser, place_model, tmp_path):
    place_model.save(tmp_path / "model")
    with running("serve", tmp_path / "model", "--port", 0) as (_, address):
        browser.get(f"{address}/docs")
        wait_for(browser, ".opblock-summary-path", "batch")
        assert complaints(browser) == []
