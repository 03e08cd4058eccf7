import asyncio
import base64
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from towns import town

from placekind.web import api, server
from placekind.web.api import LIMITS, Limits, make_app

ADDRESS, TOKEN = "http://127.0.0.1:8000", "a-token-of-some-length"
PLACE = {"name": "Old Bank", "lon": 24.9, "lat": 60.2}


@pytest.fixture(scope="module")
def places(place_model):
    return TestClient(make_app(place_model.model), ADDRESS)


@pytest.fixture(scope="module")
def post_server(post_model):
    return TestClient(make_app(post_model.model), ADDRESS)


def test_it_answers_as_annotate_does(places, place_model):
    new = [*town(20, seed=1).drop("category").to_dicts(), {"name": "Bank"}, {"lon": 9, "lat": 88}]
    expected, batch = place_model.annotate(new).to_dicts(), places.post("/predict/batch", json=new)
    for answer, row in zip(batch.json(), expected, strict=True):
        assert answer == {name: row[name] for name in answer} | {
            "alternatives": json.loads(row["alternatives"])
        }
    assert places.post("/predict", json=PLACE).json()["predicted_category"] == "bank"
    assert places.post("/predict/batch", json=[]).json() == []
    assert places.get("/categories").json() == [*place_model.classes_]
    assert places.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/predict", '{"lat": 91}', 422),
        ("/predict", '{"lat": NaN}', 422),
        ("/predict", '{"name": "\\ud800"}', 422),
        ("/predict", '{"\\ud800": 1}', 422),
        ("/predict", '{"photos": "photos.csv"}', 422),
        ("/predict", '"city.csv"', 422),
        ("/predict", "{", 422),
        ("/predict/batch", json.dumps([{}] * 1_001), 422),
        ("/predict", " " * 1_000_001, 413),
        ("/predict", iter([b" " * 600_000] * 2), 413),
    ],
    ids=range(10),
)
def test_a_bad_request_is_refused(path, body, status, places):
    response = places.post(path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert 0 < len(response.json()["detail"]) < 100


def test_requests_share_a_pass_and_a_full_queue_refuses_at_once(place_model, monkeypatch):
    monkeypatch.setitem(LIMITS, "places", Limits(10**6, 100, 5))
    monkeypatch.setattr(type(place_model.model.spec), "is_quick", False)  # So a thread runs it.
    release, passes, answer = threading.Event(), [], api.answer
    release.set()

    def held(model, items):
        release.wait(30)
        passes.append(len(items))
        return answer(model, items)

    monkeypatch.setattr(api, "answer", held)
    app = make_app(place_model.model)
    release.clear()

    async def crowd():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url=ADDRESS
        ) as client:
            names = ["Bank", "School", "Bakery", "Bank", "School", "Bank"]
            asked = [asyncio.create_task(client.post("/predict", json={"name": n})) for n in names]
            assert (await asked.pop()).status_code == 503
            assert (await client.get("/health")).status_code == 200
            await asyncio.sleep(0.2)
            release.set()
            answers = [(await task).json()["predicted_category"] for task in asked]
            assert answers == [name.lower() for name in names[:5]]
            assert (await client.post("/predict", json=PLACE)).status_code == 200

    asyncio.run(crowd())
    assert max(passes) > 1


def test_a_quick_model_answers_requests_that_come_together_in_one_pass(place_model, monkeypatch):
    app, passes, answer = make_app(place_model.model), [], api.answer
    monkeypatch.setattr(api, "answer", lambda m, rows: passes.append(len(rows)) or answer(m, rows))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=ADDRESS)
    names = ["bank", "school", "bakery"]

    async def crowd():
        return await asyncio.gather(*(client.post("/predict", json={"name": n}) for n in names))

    assert [reply.json()["predicted_category"] for reply in asyncio.run(crowd())] == names
    assert passes == [3]


def test_a_body_that_never_ends_gives_up_its_place(place_model, monkeypatch):
    monkeypatch.setattr(server, "MAX_SECONDS_TO_SEND", 0.05)

    async def trickle():
        yield b"{"
        await asyncio.sleep(30)

    transport = httpx.ASGITransport(make_app(place_model.model))
    client = httpx.AsyncClient(transport=transport, base_url=ADDRESS)
    assert asyncio.run(client.post("/predict", content=trickle())).status_code == 408


def test_without_a_token_other_sites_are_refused(places):
    for headers in ({"Origin": "https://example.org"}, {"Host": "example.org"}):
        assert places.post("/predict", json=PLACE, headers=headers).status_code == 403


def test_with_a_token_every_prediction_needs_it(place_model):
    client = TestClient(make_app(place_model.model, TOKEN), "http://example.org")
    for given, status in {"": 401, "Bearer no": 401, TOKEN: 401, f"Bearer {TOKEN}": 200}.items():
        headers = {"Authorization": given}
        assert client.post("/predict", json=PLACE, headers=headers).status_code == status
        assert client.get("/categories", headers=headers).status_code == status
    assert client.get("/health").status_code == 200


def test_another_address_needs_a_token(placekind, monkeypatch):
    monkeypatch.delenv("PLACEKIND_TOKEN", raising=False)
    assert "needs a token" in placekind("serve", "model", "--host", "0.0.0.0").err
    assert "at least 16" in placekind("serve", "model", "--host", "0.0.0.0", "--token", "x").err


def test_a_post_brings_its_photos_as_contents(post_server, post_model, new_posts):
    post = new_posts.row(1, named=True)
    data, expected = Path(post["image"]).read_bytes(), post_model.annotate(new_posts[1])
    as_json = {"text": post["text"], "photos": [base64.b64encode(data).decode()]}
    answers = [
        post_server.post("/predict", json=as_json).json(),
        post_server.post("/predict/batch", json=[{"text": "picnic"}, as_json]).json()[1],
        post_server.post(
            "/predict/upload", data={"text": post["text"]}, files={"photos": ("../x.png", data)}
        ).json(),
    ]
    for answer in answers:
        assert answer["predicted_category"] == "gym"
        assert answer["photo_share"] == expected["photo_share"][0] > 0


def test_a_path_or_an_address_is_never_opened(post_server, new_posts):
    for name in (new_posts["image"][0], "http://127.0.0.1:9/photo.png"):
        encoded = base64.b64encode(name.encode()).decode()
        for body in ({"image": name}, {"photos": [name]}, {"photos": [encoded]}):
            assert post_server.post("/predict", json=body).status_code == 422
        assert post_server.post("/predict/upload", data={"photos": name}).status_code == 422
        assert post_server.post("/predict", json={"text": name}).json()["photo_share"] == 0


@pytest.mark.parametrize("earlier", [b"", b"GET /none HTTP/1.1\r\nHost: a\r\n\r\n"])
def test_half_sent_headers_do_not_hold_a_connection(earlier):
    script = (
        "import fastapi; from placekind.web import server; server.MAX_SECONDS_TO_SEND = 0.5\n"
        "server.run(fastapi.FastAPI(), server.LOOPBACK, 0, lambda at: print(at, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
                client.sendall(earlier)
                answer = client.recv(10_000) if earlier else b""
                client.sendall(b"GET /health HTTP/1.1\r\nHost: ")
                answer += client.makefile("rb").read()  # Up to the connection's end.
            assert answer.count(b"HTTP/1.1") == bool(earlier)
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["places", "post_server"])
def test_every_example_in_the_schema_is_answered(name, request):
    client = request.getfixturevalue(name)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    fields = schemas["Place" if name == "places" else "Post"]["properties"]
    example = {key: field["examples"][0] for key, field in fields.items()}
    for body in (example, *({key: value} for key, value in example.items())):
        assert client.post("/predict", json=body).status_code == 200, body


def test_a_form_takes_every_field_of_a_post_and_no_other(post_server):
    post = {
        "text": "picnic",
        "tags": ["sun"],
        "place": "Iron Gym",
        "time": "2026-05-04T18:30",
        "lon": 24.9,
        "lat": 60.2,
    }
    as_form = post_server.post("/predict/upload", data=post)
    assert as_form.json() == post_server.post("/predict", json=post).json()
    for wrong in ({"data": {"caption": "picnic"}}, {"files": {"photo": b"x"}}, {"json": post}):
        assert post_server.post("/predict/upload", **wrong).status_code == 422, wrong
