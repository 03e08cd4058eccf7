"""What the server takes and gives, and its limits. No field is ever a path or an address."""

from typing import Annotated, Any, NamedTuple

import polars as pl
import pydantic
from pydantic import Base64Bytes, BaseModel, ConfigDict, create_model

from placekind.estimator.model import Model
from placekind.tables.fields import PLACE_FIELDS, POST_FIELDS, Field
from placekind.tables.places import plain_places
from placekind.tables.posts import plain_posts


class Limits(NamedTuple):
    body_bytes: int
    batch: int
    requests: int  # Being read, waiting or being answered.


LIMITS = {"places": Limits(1_000_000, 1_000, 256), "posts": Limits(25_000_000, 32, 64)}
TYPES: dict[str, Any] = {
    "text": pl.String,
    "number": pl.Float64,
    "tags": pl.List(pl.String),
    "photos": pl.List(pl.Binary),
}


def annotation(field: Field) -> Any:
    """The type of a field in a request."""
    low, high = field.limits
    if field.type == "number":
        return Annotated[float | None, pydantic.Field(ge=low, le=high, examples=[field.example])]
    tag = Annotated[str, pydantic.Field(max_length=200)]
    held = {"text": str | None, "tags": list[tag], "photos": list[Base64Bytes]}[field.type]
    return Annotated[held, pydantic.Field(max_length=high, examples=[field.example or []])]


def _key(field: Field) -> str:
    return "photos" if field.type == "photos" else field.name


def _request(name: str, fields: list[Field], about: str) -> Any:
    members: dict[str, Any] = {
        _key(field): (annotation(field), [] if field.type in ("tags", "photos") else None)
        for field in fields
        if field.type in TYPES
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(name, __config__=config, __doc__=about, **members)


Place = _request("Place", PLACE_FIELDS, "It may lack any field. Positions are WGS 84 degrees.")
Post = _request("Post", POST_FIELDS, "It may lack any field. Photos are files' contents in Base64.")


class Prediction(BaseModel):
    """The columns that `annotate` adds. Those for posts and for photos come too."""

    model_config = ConfigDict(extra="allow")

    predicted_category: str
    confidence: float
    needs_review: bool
    alternatives: dict[str, float]


def answer(model: Model, requests: list[Any]) -> list[dict[str, Any]]:
    fields, clean = (
        (PLACE_FIELDS, plain_places) if model.kind == "places" else (POST_FIELDS, plain_posts)
    )
    columns = {
        field.name: pl.Series(
            [getattr(own, _key(field)) for own in requests], dtype=TYPES[field.type]
        )
        for field in fields
        if field.name in model.spec.fields
    }
    ranking, assessed = model.rank(clean(columns))
    details = assessed.details.to_dicts() or [{}] * len(requests)
    return [own | more for own, more in zip(ranking.to_records(), details, strict=True)]
