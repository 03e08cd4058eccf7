"""What the server takes and gives, and its limits. No field is ever a path or an address."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from placekind.learning.classifier import Classifier
from placekind.tables.places import plain_places
from placekind.tables.posts import MOST_PHOTOS


class Limits(NamedTuple):
    body_bytes: int
    batch: int
    requests: int  # Being read, waiting or being answered.


LIMITS = {"places": Limits(1_000_000, 1_000, 256), "posts": Limits(25_000_000, 32, 64)}

Text = Annotated[str, Field(max_length=20_000)]
Tags = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=100)]


class Place(BaseModel):
    """It may lack its name or its position, which is in WGS 84 degrees."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str | None = Field(None, max_length=1_000, examples=["Ravintola Aurora"])
    lon: float | None = Field(None, ge=-180, le=360, examples=[24.94])
    lat: float | None = Field(None, ge=-90, le=90, examples=[60.17])


class Post(BaseModel):
    """It may lack its text or its photos, which are files' contents in Base64."""

    model_config = ConfigDict(extra="forbid")

    text: Text | None = Field(None, examples=["Leg day at the gym"])
    tags: Tags = Field([], examples=[[]])
    photos: list[Base64Bytes] = Field([], max_length=MOST_PHOTOS, examples=[[]])


class Prediction(BaseModel):
    """The columns that `annotate` adds. Those for posts and for photos come too."""

    model_config = ConfigDict(extra="allow")

    predicted_category: str
    confidence: float
    needs_review: bool
    alternatives: dict[str, float]


def answer_places(model: Classifier, places: list[Place]) -> list[dict[str, Any]]:
    names = pl.Series([place.name for place in places], dtype=pl.String)
    lon = pl.Series([place.lon for place in places], dtype=pl.Float64)
    lat = pl.Series([place.lat for place in places], dtype=pl.Float64)
    return _answers(model, plain_places(names, lon, lat))


def answer_posts(model: Classifier, posts: list[Post]) -> list[dict[str, Any]]:
    """Photos lie in a private folder, under names of ours, for as long as this takes."""
    with TemporaryDirectory() as scratch:
        paths: list[list[str]] = [[] for _ in posts]
        for at, post in enumerate(posts):
            for number, photo in enumerate(post.photos):
                paths[at].append(str(Path(scratch, f"{at}-{number}")))
                Path(paths[at][-1]).write_bytes(photo)
        table = pl.DataFrame(
            {"text": [p.text for p in posts], "image": paths, "tags": [p.tags for p in posts]},
            {"text": pl.String, "image": pl.List(pl.String), "tags": pl.List(pl.String)},
        )
        return _answers(model, model.read(table))


def _answers(model: Classifier, rows: pl.DataFrame) -> list[dict[str, Any]]:
    answers = model.answer_rows(rows).columns.to_dicts()
    return [answer | {"alternatives": json.loads(answer["alternatives"])} for answer in answers]
