"""A trained model over HTTP. No field of a request is ever a path or an address."""

import asyncio
import io
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

import polars as pl
import pydantic
from fastapi import Body, Depends, FastAPI, File, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, create_model
from pydantic_core import to_json

from placekind.errors import PlacekindError
from placekind.estimator.model import Model
from placekind.kernels import stop_interpreting
from placekind.tables.fields import PLACE_FIELDS, POST_FIELDS, Field
from placekind.tables.places import plain_places
from placekind.tables.posts import MAX_PHOTOS, plain_posts
from placekind.web.server import Limits, guard

LIMITS = {"places": Limits(1_000_000, 1_000, 256), "posts": Limits(25_000_000, 32, 64)}
POSTS_PER_PASS = 8  # Few, so that one post does not wait long for the others.
MAX_ERRORS_LISTED = 20
TYPES: dict[str, Any] = {
    "text": pl.String,
    "number": pl.Float64,
    "tags": pl.List(pl.String),
    "photos": pl.List(pl.Binary),
}


def _member(field: Field) -> tuple[Any, Any]:
    """Give a field's type in a request, with its default, limits and example."""
    low, high = field.limits
    if field.type == "number":
        return float | None, pydantic.Field(None, ge=low, le=high, examples=[field.example])
    if field.type == "text":
        return str | None, pydantic.Field(None, max_length=high, examples=[field.example or ""])
    item = Base64Bytes if field.type == "photos" else Annotated[str, pydantic.Field(max_length=200)]
    return list[item], pydantic.Field([], max_length=high, examples=[[]])


def _key(field: Field) -> str:
    return "photos" if field.type == "photos" else field.name


def _request(name: str, fields: list[Field], about: str, **changed: Any) -> Any:
    members: dict[str, Any] = {_key(f): _member(f) for f in fields if f.type in TYPES} | changed
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(name, __config__=config, __doc__=about, **members)


def _chosen(files: list[Any]) -> list[Any]:
    """Drop what stands for no file: a form sends one with no name, and the docs a stock text."""
    given = (file for file in files if file not in ("", "string"))
    return [file for file in given if isinstance(file, str) or file.filename or file.size]


Files = Annotated[list[UploadFile], pydantic.Field(max_length=MAX_PHOTOS), BeforeValidator(_chosen)]
Place = _request("Place", PLACE_FIELDS, "It may lack any field. Positions are WGS 84 degrees.")
Post = _request("Post", POST_FIELDS, "It may lack any field. Photos are files' contents in Base64.")
PostForm = _request("PostForm", POST_FIELDS, "It may lack any field.", photos=(Files, []))


class Prediction(BaseModel):
    """The columns that `annotate` adds. Those for posts and for photos come too."""

    model_config = ConfigDict(extra="allow")

    predicted_category: str
    confidence: float
    needs_review: bool
    alternatives: dict[str, float]


def answer(model: Model, requests: list[Any]) -> list[dict[str, Any]]:
    is_places = model.kind == "places"
    fields, clean = (PLACE_FIELDS, plain_places) if is_places else (POST_FIELDS, plain_posts)
    columns = {
        field.name: pl.Series([getattr(r, _key(field)) for r in requests], dtype=TYPES[field.type])
        for field in fields
        if field.name in model.spec.fields
    }
    return list(model.predict(clean(columns)).to_records())


class Batcher:
    """Answers requests in shared passes through the model.

    No request waits for company: a pass takes whatever came in during the one before it.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._thread = model, ThreadPoolExecutor(1)
        self._max_items = LIMITS["places"].batch if model.kind == "places" else POSTS_PER_PASS
        self._waiting: deque[tuple[list[Any], Future[list[Any]]]] = deque()

    async def ask(self, items: list[Any]) -> list[Any]:
        if self._model.kind == "posts":  # Apart, so that a bad photo fails only its request.
            await asyncio.to_thread(_check_photos, items)
        answers = Future[list[Any]]()
        answers.set_running_or_notify_cancel()  # From now on it cannot be cancelled.
        self._waiting.append((items, answers))
        if self._model.kind == "posts" or not self._model.spec.is_quick:
            self._thread.submit(self._pass)
            return await asyncio.wrap_future(answers)
        # A quick model's pass is too short to be worth a thread, or to hold anybody up.
        await asyncio.sleep(0)  # Requests that came with this one join it.
        while not answers.done():
            self._pass()
        return answers.result()

    def _pass(self) -> None:
        items, shares = list[Any](), {}
        while self._waiting and len(items) < self._max_items:
            asked, answers = self._waiting.popleft()
            shares[answers] = slice(len(items), len(items) + len(asked))
            items += asked
        try:
            found = answer(self._model, items) if shares else []
        except BaseException as error:
            for answers in shares:
                answers.set_exception(error)
        else:
            for answers, share in shares.items():
                answers.set_result(found[share])


def make_app(model: Model, token: str | None = None) -> FastAPI:
    """Without a token it answers this machine alone. The model has run once when this returns."""
    limits, batcher = LIMITS[model.kind], Batcher(model)
    row_type = Place if model.kind == "places" else Post
    app = FastAPIOffline(
        title=f"placekind, for {model.kind}",
        version=version("placekind"),
        description=f"A request may have {limits.body_bytes / 1e6:g} MB (or 413) and "
        f"{limits.batch:,} {model.kind} (or 422), and {limits.requests} may be open (or 503).",
        static_url="/docs/static",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # Or the page would call a validator online.
        exception_handlers={RequestValidationError: _invalid},
    )
    guard(app, limits, token)
    stop_interpreting()
    answer(model, [_first_request(model)])
    asks_token = [Depends(HTTPBearer())] if token else []  # For the docs. The guard checks it.
    post = partial(app.post, response_model=Prediction, dependencies=asks_token)

    @post("/predict")
    async def predict(row: row_type) -> Any:
        return _json((await batcher.ask([row]))[0])

    @post("/predict/batch", response_model=list[Prediction])
    async def predict_batch(rows: Annotated[list[row_type], Body(max_length=limits.batch)]) -> Any:
        return _json(await batcher.ask(rows))

    async def predict_upload(form: Annotated[PostForm, File()], request: Request) -> Any:
        """Send one post as a form, with its photos as files."""
        if "form" not in request.headers.get("content-type", "form"):  # It would pass for empty.
            raise PlacekindError("This path takes a form. Send JSON to /predict.")
        contents = [await photo.read() for photo in form.photos]
        return await predict(form.model_copy(update={"photos": contents}))

    if model.kind == "posts":
        post("/predict/upload")(predict_upload)

    @app.get("/categories", dependencies=asks_token)
    async def categories() -> list[str]:
        return model.categories

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "kind": model.kind, "method": model.options.method}

    app.get("/", include_in_schema=False)(lambda: RedirectResponse("/docs"))
    return app


def _json(content: Any) -> Response:
    """Make the response here, so that FastAPI does not check the answer again."""
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    """List the errors as FastAPI does, but without the input, which may be large or not JSON."""
    errors = [
        {"loc": [ascii(p)[1:-1] if isinstance(p, str) else p for p in found["loc"]]}
        | {key: found[key] for key in ("msg", "type")}
        for found in error.errors()[:MAX_ERRORS_LISTED]
    ]
    return JSONResponse({"detail": errors}, 422)


def _first_request(model: Model) -> Any:
    """Make a request that loads all that the model needs, and whose answer is in no cache."""
    if model.kind == "places":
        return Place(name="Cafe", lon=1, lat=1)
    from PIL import Image  # Of an extra, which a model of posts has already asked for.

    Image.effect_noise((32, 32), 50).save(noise := io.BytesIO(), "PNG")
    photos = [noise.getvalue()] if getattr(model, "has_seen_photos", False) else []
    return Post.model_construct(text=str(hash(noise.getvalue())), photos=photos)


def _check_photos(posts: list[Post]) -> None:
    from placekind.encoders.photos import PhotoError, decode_photo

    for at, post in enumerate(posts, start=1):
        for number, photo in enumerate(post.photos, start=1):
            try:
                decode_photo(photo, min_side=1)
            except PhotoError as error:
                raise PlacekindError(f"Cannot use photo {number} of post {at}: {error}.") from error
