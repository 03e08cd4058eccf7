import polars as pl
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from reviews import page_of

from placekind.review.store import Store


@pytest.fixture
def page(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "named.png")
    (tmp_path / "notes.txt").write_text("private")
    images = [str(tmp_path / name) for name in ("named.png", "notes.txt")]
    posts = pl.DataFrame({"text": ["a", "b"], "image": images, "predicted_category": "home"})
    app, path = page_of(posts, Store(tmp_path / "d"))
    return TestClient(app, "http://127.0.0.1:8123" + path)


def test_only_photos_that_the_table_names_are_served(page):
    assert page.get("photos/0/0").content.startswith(b"\xff\xd8")
    for path in ("photos/1/0", "photos/0/1", "photos/-2/0", "photos/9/0", "static/%2e%2e/api.py"):
        response = page.get(path)
        assert response.status_code in (404, 422)
        assert "private" not in response.text


def test_other_sites_can_neither_read_nor_write(page, tmp_path):
    for headers in ({"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert page.get("rows", headers=headers).status_code == 403
        assert page.post("rows/0", json={"category": "x"}, headers=headers).status_code == 403
    for path in ("/", "/rows", "/static/review.js", "/openapi.json"):  # Without the key.
        assert page.get(f"http://127.0.0.1:8123{path}").status_code == 404
    assert Store(tmp_path / "d").decisions() == []
    own = page.post("rows/0", json={"category": "x"}, headers={"Origin": "http://127.0.0.1:8123"})
    assert own.json()["item"]["row"] == 1
    assert "access-control-allow-origin" not in own.headers


def test_tiles_are_allowed_only_when_asked_for(page, tmp_path):
    assert "http" not in page.get("").headers["content-security-policy"]
    posts = pl.DataFrame({"text": ["a"], "predicted_category": "home"})
    tiles = "https://{s}.example.org/{z}/{x}/{y}.png"
    app, path = page_of(posts, Store(tmp_path / "d"), tiles)
    policy = TestClient(app, "http://localhost").get(path).headers["content-security-policy"]
    assert "blob: https://*.example.org;" in policy
