"""The review page's routes. They all lie under a random key, which only its user is given."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, StringConstraints

from placekind.errors import PlacekindError
from placekind.review.finding import Filters
from placekind.review.rating import Comparison
from placekind.review.spelling import matches
from placekind.review.workbench import Workbench
from placekind.tables.files import WRITTEN, write_table
from placekind.web.local import OwnSiteOnly, explain_mistakes

STATIC = Path(__file__).with_name("static")
OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
OSM_CREDIT = '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors'

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Found = Annotated[Filters, Depends()]


def make_page(work: Workbench | Comparison, file: Path, tiles: str | None) -> tuple[FastAPI, str]:
    """The app, and the path of its page."""
    key, is_review = secrets.token_urlsafe(16), isinstance(work, Workbench)
    credit, tiles = (OSM_CREDIT, OSM_TILES) if tiles == "osm" else ("", tiles)
    headers = _headers(tiles)
    routes = APIRouter()
    routes.include_router(
        _review_routes(work, file) if isinstance(work, Workbench) else _rating_routes(work)
    )

    @routes.get("/")
    def page() -> FileResponse:
        return FileResponse(STATIC / ("review.html" if is_review else "rating.html"))

    @routes.get("/settings")
    def settings() -> dict[str, Any]:
        shown = {"file": file.name if is_review else "", "places": work.context.table.holds_places}
        return shown | {"tiles": tiles, "credit": credit}

    @routes.get("/photos/{row}/{number}")
    def photo(row: int, number: int) -> Response:
        return Response(work.context.photo(row, number), media_type="image/jpeg")

    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        response.headers.update(headers)
        return response

    app.add_middleware(OwnSiteOnly)
    explain_mistakes(app)
    app.include_router(routes, prefix=f"/{key}")
    app.mount(f"/{key}/static", StaticFiles(directory=STATIC))
    return app, f"/{key}/"


def _headers(tiles: str | None) -> dict[str, str]:
    """The browser itself then refuses to load anything from elsewhere, or to run a cell's text."""
    source = re.match(r"https?://(\{s\}\.)?[\w.:-]+(?=/.*\{z\})", tiles or "")
    if tiles and not source:
        raise PlacekindError(f"--tiles must be osm, or an address such as {OSM_TILES}")
    images = source[0].replace("{s}", "*") if source else ""
    return {
        "Content-Security-Policy": f"default-src 'self'; img-src 'self' data: blob: {images}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "strict-origin",  # Tile servers want one, and must not get the key.
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }


class Choice(BaseModel):
    category: Name | None = None  # None skips the row.
    seen: str | None = None  # The decision that the page showed on it.


class BulkChoice(BaseModel):
    category: Name | None = None  # None accepts each row's suggestion,
    keep: bool = False  # or keeps its label.
    revision: int = 0  # Of the preview.


def _review_routes(bench: Workbench, file: Path) -> APIRouter:
    review, turn = bench.review, asyncio.Lock()

    async def in_turn() -> AsyncIterator[None]:
        async with turn:
            yield

    routes = APIRouter(dependencies=[Depends(in_turn)])

    @routes.get("/choices")
    def choices() -> dict[str, Any]:
        return bench.choices()

    @routes.get("/match")
    def match(typed: Annotated[Name, Query()]) -> dict[str, Any]:
        category, near = matches(typed, review.categories())
        return {"category": category, "near": near}

    @routes.get("/learning")
    def learning() -> dict[str, Any] | None:
        return review.learning.status() if review.learning else None

    @routes.get("/rows")
    def first_open(filters: Found) -> dict[str, Any]:
        review.take_refit()
        return bench.show(filters)

    @routes.get("/rows/{row}")
    def show(row: int, filters: Found) -> dict[str, Any]:
        with suppress(PlacekindError):  # Looking needs no access to the file.
            review.catch_up()
        return bench.show(filters, row)

    @routes.post("/rows/{row}")
    def decide(row: int, choice: Choice, filters: Found) -> dict[str, Any]:
        review.decide(row, choice.category, choice.seen)
        return bench.go_on(filters, row)

    @routes.post("/bulk/preview")
    def preview(choice: BulkChoice, filters: Found) -> dict[str, Any]:
        return bench.preview(filters, choice.category, choice.keep)

    @routes.post("/bulk", status_code=204)
    def decide_all(choice: BulkChoice, filters: Found) -> None:
        bench.decide_all(filters, choice.category, choice.keep, choice.revision)

    @routes.post("/undo")
    def undo(filters: Found) -> dict[str, Any]:
        rows = review.undo()
        return bench.show(filters, rows[0]) | {"undone": len(rows)}

    @routes.get("/export")
    def export() -> Response:
        suffix = file.suffix if file.suffix.lower() in WRITTEN else ".parquet"
        with TemporaryDirectory() as scratch:
            path, table = Path(scratch, f"{file.stem}-reviewed{suffix}"), review.table
            write_table(review.reviewed_table(), path, table.columns, table.opened.options)
            return _download(path.read_bytes(), path.name)

    @routes.get("/maproulette")
    def maproulette() -> Response:
        return _download(review.challenge().encode(), f"{file.stem}-challenge.geojson")

    return routes


def _download(data: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(data, media_type="application/octet-stream", headers=headers)


def _rating_routes(comparison: Comparison) -> APIRouter:
    routes = APIRouter()

    @routes.get("/rows")
    def first_open(rater: Annotated[Name, Query()]) -> dict[str, Any]:
        position = comparison.next_open(rater)
        if position is None:  # Any sooner, the scores would give the methods away.
            return {"scores": comparison.scores().to_dicts(), "position": comparison.size}
        return comparison.show(rater, position)

    @routes.get("/rows/{position}")
    def show(position: int, rater: Annotated[Name, Query()]) -> dict[str, Any]:
        return comparison.show(rater, position)

    @routes.post("/rows/{position}")
    def rate(
        position: int,
        rater: Annotated[Name, Query()],
        marks: Annotated[list[tuple[bool, bool]], Body(embed=True)],
    ) -> dict[str, Any]:
        comparison.rate(rater, position, marks)
        is_last = position + 1 == comparison.size
        return first_open(rater) if is_last else comparison.show(rater, position + 1)

    return routes
