"""What a row can hold. The readers, the command's options and the server's schema follow from this.

`fields.toml` declares each field. This module imports nothing heavy, since `--help` reads it.
"""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Field:
    name: str
    # A "column" has a special reader, and is no part of a request.
    type: Literal["text", "number", "photos", "tags", "column"] = "text"
    spellings: Sequence[str] = ()  # Groups of other headers, with the likeliest first.
    inner_keys: Sequence[str] = ("primary", "text", "name", "value")  # In a nested column.
    limits: Sequence[int] = (0, 1_000)  # In a request: a number's range, or a text's length.
    example: object = None
    tags: Sequence[str] = ()  # Its keys in OpenStreetMap.


_DECLARED = {
    kind: [Field(name, **facts) for name, facts in fields.items()]
    for kind, fields in tomllib.loads(
        Path(__file__).with_suffix(".toml").read_text("utf-8")
    ).items()
}
_SHARED = ("lon", "lat", "position", "category", "split")
PLACE_FIELDS = _DECLARED["places"]
POST_FIELDS = _DECLARED["posts"] + [field for field in PLACE_FIELDS if field.name in _SHARED]
FIELDS = {field.name: field for fields in _DECLARED.values() for field in fields}


def names_of(fields: list[Field], *types: str) -> list[str]:
    return [field.name for field in fields if not types or field.type in types]


def details_among(names: Iterable[str]) -> list[str]:
    """Keep the names of details, which are a place's values other than its name and position."""
    details = set(names_of(PLACE_FIELDS, "text", "number")) - {"name", "lon", "lat"}
    return [name for name in names if name in details]
