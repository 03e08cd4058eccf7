"""A trained model over HTTP."""

import asyncio
import io
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, File, Form, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BeforeValidator

from placekind.errors import PlacekindError
from placekind.estimator.model import Model
from placekind.tables.fields import FIELDS
from placekind.tables.posts import MAX_PHOTOS
from placekind.web.batching import Batcher
from placekind.web.gate import Gate
from placekind.web.local import OwnSiteOnly, explain_mistakes
from placekind.web.messages import LIMITS, Place, Post, Prediction, annotation, answer

OPEN_PATHS = ("/health", "/docs", "/openapi.json")
MAX_ERRORS_LISTED = 20
Text, Tags = annotation(FIELDS["text"]), annotation(FIELDS["tags"])


def _chosen(files: list[Any]) -> list[Any]:
    """Where no file was chosen, a form sends one with no name, and the docs' page a stock text."""
    return [
        file
        for file in files
        if (file not in ("", "string") if isinstance(file, str) else file.filename or file.size)
    ]


Uploads = Annotated[list[UploadFile], BeforeValidator(_chosen)]


def make_app(model: Model, token: str | None = None) -> FastAPI:
    """Without a token it answers this machine alone. The model has run once when this returns."""
    limits = LIMITS[model.kind]
    app = FastAPIOffline(
        title=f"placekind, for {model.kind}",
        version=version("placekind"),
        description=f"A request may have {limits.body_bytes / 1e6:g} MB (or 413) and "
        f"{limits.batch:,} {model.kind} (or 422), and {limits.requests} may be open (or 503).",
        static_url="/docs/static",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # Or the page would call a validator online.
    )
    routes = _place_routes(model) if model.kind == "places" else _post_routes(model)

    @routes.get("/categories")
    async def categories() -> list[str]:
        return model.categories

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("/docs")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "kind": model.kind, "method": model.options.method}

    # The gate checks the token. This only has the docs ask for it.
    app.include_router(routes, dependencies=[Depends(HTTPBearer())] if token else [])
    app.add_middleware(Gate, token, limits.body_bytes, limits.requests, OPEN_PATHS)
    if not token:
        app.add_middleware(OwnSiteOnly)
    explain_mistakes(app)
    app.exception_handler(RequestValidationError)(_invalid)
    return app


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    """As FastAPI's own, but without the input, which may be large or not even JSON."""
    errors = [
        {"loc": [ascii(p)[1:-1] if isinstance(p, str) else p for p in found["loc"]]}
        | {key: found[key] for key in ("msg", "type")}
        for found in error.errors()[:MAX_ERRORS_LISTED]
    ]
    return JSONResponse({"detail": errors}, 422)


def _place_routes(model: Model) -> APIRouter:
    routes, most = APIRouter(), LIMITS["places"].batch
    batcher = Batcher(partial(answer, model), most)
    answer(model, [Place(name="Cafe", lon=1, lat=1)])

    @routes.post("/predict", response_model=Prediction)
    async def predict(place: Place) -> Any:
        return (await batcher.ask([place]))[0]

    @routes.post("/predict/batch", response_model=list[Prediction])
    async def predict_batch(places: Annotated[list[Place], Body(max_length=most)]) -> Any:
        return await batcher.ask(places)

    return routes


def _post_routes(model: Model) -> APIRouter:
    from PIL import Image  # Of an extra, which a model of posts has already asked for.

    routes, most = APIRouter(), LIMITS["posts"].batch
    # Few at a time, so that one post does not wait long for the others in its pass.
    batcher = Batcher(partial(answer, model), 8)
    Image.effect_noise((32, 32), 50).save(noise := io.BytesIO(), "PNG")  # Not in the cache.
    uses_photos = getattr(model, "has_seen_photos", False)  # Or the backbone may never be needed.
    text = str(hash(noise.getvalue()))
    answer(
        model, [Post.model_construct(text=text, tags=[], photos=[noise.getvalue()] * uses_photos)]
    )

    async def answers(posts: list[Post]) -> list[dict[str, Any]]:
        await asyncio.to_thread(_check_photos, posts)
        return await batcher.ask(posts)

    @routes.post("/predict", response_model=Prediction)
    async def predict(post: Post) -> Any:
        return (await answers([post]))[0]

    @routes.post("/predict/batch", response_model=list[Prediction])
    async def predict_batch(posts: Annotated[list[Post], Body(max_length=most)]) -> Any:
        return await answers(posts)

    @routes.post("/predict/upload", response_model=Prediction)
    async def predict_upload(
        text: Annotated[Text, Form()] = "",
        tags: Annotated[Tags, Form()] = [],  # noqa: B006
        photos: Annotated[Uploads, File(max_length=MAX_PHOTOS)] = [],  # noqa: B006
    ) -> Any:
        """One post as a form, with its photos as files."""
        contents = [await photo.read() for photo in photos]
        return (await answers([Post.model_construct(text=text, tags=tags, photos=contents)]))[0]

    return routes


def _check_photos(posts: list[Post]) -> None:
    from placekind.encoders.photos import PhotoError, decode_photo

    for at, post in enumerate(posts, start=1):
        for number, photo in enumerate(post.photos, start=1):
            try:
                decode_photo(photo, min_side=1)
            except PhotoError as error:
                raise PlacekindError(f"Cannot use photo {number} of post {at}: {error}.") from error
