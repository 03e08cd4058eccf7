"""The review and rating pages. Their routes lie under a random key, which only the user has."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
import polars as pl
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, StringConstraints
from starlette.middleware.base import RequestResponseEndpoint

from placekind.arrays import Ints
from placekind.errors import PlacekindError
from placekind.estimator.precedents import Precedents
from placekind.review.annotated import alternatives
from placekind.review.context import Context
from placekind.review.openstreetmap import editor_links
from placekind.review.rating import Comparison
from placekind.review.search import Filters, match_category
from placekind.review.session import EVERYTHING, Review
from placekind.tables.files import WRITTEN, write_table
from placekind.web.server import Limits, guard

STATIC = Path(__file__).with_name("static")
OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
OSM_CREDIT = '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors'
LISTED_BEFORE, LISTED_AFTER, PREVIEWED = 30, 40, 200
OLD_ADDRESS = (
    "This is the address of an earlier run of placekind, so nothing was saved just now. All "
    "earlier decisions were. Open the new address that `placekind review` printed."
)

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Found = Annotated[Filters, Depends()]
Json = dict[str, Any]


def make_page(
    work: Review | Comparison, context: Context, file: Path, tiles: str | None = None
) -> tuple[FastAPI, str]:
    """Make the app, and give the path of its page too."""
    if isinstance(work, Review):
        routes, page, title = ReviewPage(work, context, file).routes(), "review.html", file.name
    else:  # The file's name could give a method away.
        routes, page, title = _rating_routes(work), "rating.html", ""
    credit, tiles = (OSM_CREDIT, OSM_TILES) if tiles == "osm" else ("", tiles)
    settings = {"file": title, "places": context.table.holds_places, "tiles": tiles}
    app, headers, key = FastAPI(openapi_url=None), _headers(tiles), secrets.token_urlsafe(16)

    @app.get(f"/{key}/photos/{{row}}/{{number}}")
    def photo(row: int, number: int) -> Response:
        return Response(context.photo(row, number), media_type="image/jpeg")

    @app.middleware("http")
    async def add_headers(request: Request, answer: RequestResponseEndpoint) -> Response:
        response = await answer(request)
        response.headers.update(headers)
        return response

    app.get(f"/{key}/")(lambda: FileResponse(STATIC / page))
    app.get(f"/{key}/settings")(lambda: settings | {"credit": credit})
    app.include_router(routes, prefix=f"/{key}")
    app.mount(f"/{key}/static", StaticFiles(directory=STATIC))
    app.add_exception_handler(404, lambda *_: PlainTextResponse(OLD_ADDRESS, 404))
    guard(app, Limits(body_bytes=1_000_000, batch=1, requests=1_000))
    return app, f"/{key}/"


def _headers(tiles: str | None) -> dict[str, str]:
    """Have the browser refuse to load from elsewhere, or to run a cell's text."""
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


class ReviewPage:
    """The review page's requests.

    `tab` names the browser's tab. `origin` is the row of the queue that a click on the map left.
    """

    def __init__(self, review: Review, context: Context, file: Path) -> None:
        self._review, self._context, self._table, self._file = review, context, review.table, file
        self._precedents = Precedents(self._table.rows)
        self.show(EVERYTHING, 0)  # Builds the indexes now, so that no key has to wait for them.

    def routes(self) -> APIRouter:
        turn, learning = asyncio.Lock(), self._review.learning

        async def in_turn() -> AsyncIterator[None]:
            async with turn:
                yield

        routes = APIRouter(dependencies=[Depends(in_turn)])
        routes.get("/choices")(self.choices)
        routes.get("/match")(self.match)
        routes.get("/learning")(lambda: learning and learning.status())
        routes.get("/rows")(self.first_open)
        routes.get("/rows/{row}")(self.show)
        routes.post("/rows/{row}")(self.decide)
        routes.post("/bulk/preview")(self.preview)
        routes.post("/bulk")(self.decide_all)
        routes.post("/undo")(self.undo)
        routes.get("/export")(self.export)
        routes.get("/maproulette")(self.maproulette)
        return routes

    def choices(self) -> Json:
        """List what the filters and the box of categories offer."""
        predicted = self._review.suggestions.answers["predicted_category"]
        return {
            "categories": self._review.categories(),
            "label": self._table.rows["category"].drop_nulls().unique().sort().to_list(),
            "prediction": predicted.drop_nulls().unique().sort().to_list(),
            "patterns": self._review.finder.patterns.to_dicts(),
        }

    def match(self, typed: Name) -> Json:
        categories = self._review.categories()
        category, near = match_category(typed, categories)
        if category and "=" not in typed and self._review.has_bare_labels:
            category = re.sub(r"^[a-z_:]+=", "", category)
        return {"category": category, "near": near, "far": match_category(typed, categories, 0)[1]}

    def first_open(self, filters: Found) -> Json:
        self._review.take_refit()
        return self.show(filters, None)

    def show(self, filters: Found, row: int | None, origin: int | None = None) -> Json:
        """Describe a row, by default the first to decide, and the queue around it."""
        review = self._review
        with suppress(PlacekindError):  # Looking needs no access to the file.
            review.catch_up()
        rows = review.found(filters)
        is_open = review.is_open()[rows]
        shown = {"progress": review.progress(), "found": len(rows), "open": int(is_open.sum())}
        if row is None and not len(rows):
            return shown | {"item": None, "queue": []}
        review.check_row(row := int(rows[is_open.argmax()]) if row is None else row)
        review.check_row(place := row if origin is None else origin)
        at = int(np.searchsorted(review.ranks[rows], review.ranks[place]))
        is_found = bool(at < len(rows) and rows[at] == place)
        return shown | {
            "item": self._describe(row, _is_sought(filters, origin)),
            "queue": self._listed(rows[max(at - LISTED_BEFORE, 0) : at + LISTED_AFTER]),
            "origin": origin,
            "position": at if is_found else None,
            "previous": int(rows[at - 1]) if at else None,
            "next": int(rows[at + is_found]) if at + is_found < len(rows) else None,
        }

    def decide(
        self, row: int, choice: Choice, filters: Found, tab: str = "", origin: int | None = None
    ) -> Json:
        """Decide a row, and show the next open one, or the same if there is none."""
        review = self._review
        review.decide(row, choice.category, choice.seen, tab, _is_sought(filters, origin))
        if origin is not None:
            return self.show(filters, origin)
        following = review.next_open(filters, None if review.take_refit() else row)
        return self.show(filters, row if following is None else following)

    def preview(self, choice: BulkChoice, filters: Found) -> Json:
        rows, categories = self._review.undecided(filters, choice.category, choice.keep)
        listed = self._listed(rows[:PREVIEWED])
        return {
            "rows": len(rows),
            "left_alone": len(self._review.found(filters)) - len(rows),
            "categories": categories.value_counts(sort=True, name="rows").head(PREVIEWED).rows(),
            "listed": [line | {"category": c} for line, c in zip(listed, categories, strict=False)],
            "revision": self._review.revision,
        }

    def decide_all(self, choice: BulkChoice, filters: Found, tab: str = "") -> None:
        rows, categories = self._review.undecided(filters, choice.category, choice.keep)
        self._review.decide_all(rows, categories, choice.revision, tab)

    def undo(self, filters: Found, tab: str = "") -> Json:
        rows = self._review.undo(tab)
        return self.show(filters, rows[0]) | {"undone": len(rows)}

    def export(self) -> Response:
        file, table = self._file, self._table
        suffix = file.suffix if file.suffix.lower() in WRITTEN else ".parquet"
        with TemporaryDirectory() as scratch:
            path = Path(scratch, f"{file.stem}-reviewed{suffix}")
            write_table(self._review.reviewed_table(), path, table.columns, table.opened.options)
            return _download(path.read_bytes(), path.name)

    def maproulette(self) -> Response:
        return _download(self._review.challenge().encode(), f"{self._file.stem}-challenge.geojson")

    def _describe(self, row: int, is_sought: bool) -> Json:
        review, queries = self._review, np.array([row])
        answer, shown = review.suggestions.answers.row(row, named=True), self._context.describe(row)
        for other in shown.get("around", ()):
            other["category"] = review.decided["category"][other["row"]] or other["category"]
        if place := shown.get("position"):
            element = review.finder.rows["element"][row]
            shown["links"] = editor_links(element, place["lon"], place["lat"])
        suggested = pl.Series([answer["predicted_category"]], dtype=pl.String)
        return {
            **shown,
            **answer,
            **review.finder.rows["id", "label", "systematic", "rows"].row(row, named=True),
            "is_drawn": review.is_random(row, is_sought),
            "alternatives": list(alternatives(answer["alternatives"]).items()),
            "decided": review.decided.row(row, named=True),
            "is_open": bool(review.is_open()[row]),
            "namesakes": len(review.found(Filters(like=row))) if shown["text"] else 0,
            "cells": self._context.cells(row),
            "parts": self._precedents.telling_parts(queries, suggested).to_dicts(),
            "similar": self._precedents.similar(queries).to_dicts(),
            "neighbours": self._precedents.neighbours(queries).to_dicts(),
        }

    def _listed(self, rows: Ints) -> list[Json]:
        answers = self._review.suggestions.answers["predicted_category", "cannot_tell"][rows]
        texts, labels = self._table.texts[rows].str.head(80), self._table.rows["category"][rows]
        listed = answers.with_columns(row=rows, text=texts, label=labels)
        return listed.hstack(self._review.decided[rows]).to_dicts()


def _is_sought(filters: Filters, origin: int | None) -> bool:
    """Tell whether the user came to a row by what it is, and not by its place in the queue."""
    return origin is not None or filters not in (EVERYTHING, Filters(decision="open"))


def _download(data: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(data, media_type="application/octet-stream", headers=headers)


def _rating_routes(comparison: Comparison) -> APIRouter:
    routes = APIRouter()

    @routes.get("/rows")
    def show(rater: Name, position: int = -1) -> Json:
        """Give the row at `position`, or else the first that is left, or at last the scores."""
        first_open = comparison.next_open(rater)
        if first_open is None:  # Any sooner, the scores would give the methods away.
            return {"scores": comparison.scores().to_dicts()}
        return comparison.show(rater, position if 0 <= position < comparison.size else first_open)

    @routes.post("/rows")
    def rate(rater: Name, position: int, marks: list[tuple[bool, bool]]) -> Json:
        comparison.rate(rater, position, marks)
        return show(rater, position + 1)

    return routes
