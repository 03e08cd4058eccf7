"""The review page's routes. They all lie under a random key, which only its user is given."""

import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import StringConstraints

from placekind.errors import PlacekindError
from placekind.review.rating import Comparison
from placekind.review.session import Review
from placekind.tables.files import WRITTEN, write_table
from placekind.web.local import OwnSiteOnly, explain_mistakes

STATIC = Path(__file__).with_name("static")
OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
OSM_CREDIT = "© OpenStreetMap contributors"

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


def make_page(work: Review | Comparison, file: Path, tiles: str | None) -> tuple[FastAPI, str]:
    """The app, and the path of its page."""
    key, is_review = secrets.token_urlsafe(16), isinstance(work, Review)
    credit, tiles = (OSM_CREDIT, OSM_TILES) if tiles == "osm" else ("", tiles)
    headers = _headers(tiles)
    routes = _review_routes(work, file) if isinstance(work, Review) else _rating_routes(work)

    @routes.get("/")
    def page() -> FileResponse:
        return FileResponse(STATIC / ("review.html" if is_review else "rating.html"))

    @routes.get("/settings")
    def settings() -> dict[str, Any]:
        return {"file": file.name if is_review else "", "tiles": tiles, "credit": credit}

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


def _review_routes(review: Review, file: Path) -> APIRouter:
    routes = APIRouter()

    def next_after(position: int) -> dict[str, Any]:
        following = review.next_open(position)
        shown = review.show(max(position, 0) if following is None else following)
        return shown | {"finished": following is None}

    @routes.get("/categories")
    def categories() -> list[str]:
        return review.categories()

    @routes.get("/rows")
    def first_open() -> dict[str, Any]:
        return next_after(-1)

    @routes.get("/rows/{position}")
    def show(position: int) -> dict[str, Any]:
        return review.show(position)

    @routes.post("/rows/{position}")
    def decide(
        position: int, category: Annotated[Name | None, Body(embed=True)] = None
    ) -> dict[str, Any]:
        review.decide(position, category)
        return next_after(position)

    @routes.post("/undo")
    def undo() -> dict[str, Any]:
        return review.show(review.undo())

    @routes.get("/export")
    def export() -> Response:
        name = (
            f"{file.stem}-reviewed{file.suffix if file.suffix.lower() in WRITTEN else '.parquet'}"
        )
        table = review.context.table
        with TemporaryDirectory() as scratch:
            path = Path(scratch, name)
            write_table(review.reviewed_table(), path, table.columns, table.opened.reference)
            data = path.read_bytes()
        download = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
        return Response(data, media_type="application/octet-stream", headers=download)

    return routes


def _rating_routes(comparison: Comparison) -> APIRouter:
    routes = APIRouter()

    @routes.get("/rows")
    def first_open(rater: Annotated[Name, Query()]) -> dict[str, Any]:
        position = comparison.next_open(rater)
        if position is None:  # Any sooner, the scores would give the methods away.
            return {"scores": comparison.scores().to_dicts()}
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
        return first_open(rater)

    return routes
