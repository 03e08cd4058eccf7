"""Read `groups.toml`: groups of the world model's kinds, and the small words of titles."""

import tomllib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats

if TYPE_CHECKING:
    from placekind.knowledge.world import World

OTHER, SERVICES, SHOPS = "other", "services", "shops"
GROUPS = tomllib.loads(Path(__file__).with_name("groups.toml").read_text(encoding="utf-8"))
WORDS = GROUPS.pop("words")


def words(role: str) -> list[str]:
    text = GROUPS[role]["names"] if role in GROUPS else WORDS[role]
    return str(text).lower().split("; ")


def members(kinds: list[str]) -> dict[str, Bools]:
    """Say which of the kinds each group has."""
    return _members(tuple(kinds))


def among(pattern: str, kinds: list[str]) -> Bools:
    """Say which of the kinds match "*", "shop=*" or "shop=books,music"."""
    key, _, values = pattern.partition("=")
    if pattern.endswith("*"):
        return np.array([kind.startswith(pattern[:-1]) for kind in kinds])
    tags = {f"{key}={value}" for value in values.split(",")}
    return np.array([kind in tags for kind in kinds])


def pairs(field: str, separator: str) -> pl.DataFrame:
    """List each `group` with each `item` of one of its fields, such as "names"."""
    items = [(n, g[field].split(separator)) for n, g in GROUPS.items() if field in g]
    return pl.DataFrame(items, ["group", "item"], orient="row").explode("item")


def relatives(world: "World", shares: Floats, power: int = 1) -> Floats:
    """Give the share of each kind's groups that each category has, as [kinds, categories].

    A kind's small groups count most. A higher `power` discounts groups that are only partly taken.
    """
    groups = np.array([kinds for name, kinds in members(world.kinds).items() if name != OTHER], "f")
    places = groups * np.sqrt(world.commonness)
    taken = places @ shares / places.sum(axis=1, keepdims=True).clip(min=1e-9)
    weights = groups / np.sqrt(groups.sum(axis=1, keepdims=True).clip(min=1))
    return np.asarray((weights / weights.sum(axis=0).clip(min=1e-9)).T @ taken**power)


@lru_cache(maxsize=1)
def _members(kinds: tuple[str, ...]) -> dict[str, Bools]:
    found: dict[str, Bools] = {}
    for name, group in GROUPS.items():
        found[name] = np.zeros(len(kinds), bool)
        for item in group["of"].split():
            listed = item.removeprefix("-")
            chosen = found[listed] if listed in found else among(listed, list(kinds))
            found[name][chosen] = item == listed
    return found
