"""Read `groups.toml`: the kinds' parents, and the small words of categories' names."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Bools

OTHER, SERVICES, SHOPS = "other", "services", "shops"


@cache
def _file() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("groups.toml").read_text(encoding="utf-8"))


def _groups() -> dict[str, dict[str, str]]:
    return {name: group for name, group in _file().items() if name != "words"}


def words(role: str) -> list[str]:
    text = _file()[role]["names"] if role in (OTHER, SERVICES) else _file()["words"][role]
    return str(text).lower().split("; ")


def members(kinds: list[str]) -> dict[str, Bools]:
    """Which of the kinds each group has."""
    found: dict[str, Bools] = {}
    for name, group in _groups().items():
        found[name] = np.zeros(len(kinds), bool)
        for item in group["of"].split():
            listed = item.removeprefix("-")
            found[name][found[listed] if listed in found else among(listed, kinds)] = item == listed
    return found


def among(pattern: str, kinds: list[str]) -> Bools:
    """Which of the kinds are "*", "shop=*" or "shop=books,music"."""
    if pattern.endswith("*"):
        return np.char.startswith(kinds, pattern[:-1])
    key, _, values = pattern.partition("=")
    return np.isin(kinds, [f"{key}={value}" for value in values.split(",")])


def pairs(field: str, separator: str) -> pl.DataFrame:
    """Pairs of `group` and each `item` of its "names" or "named_after"."""
    items = [(n, g[field].split(separator)) for n, g in _groups().items() if field in g]
    return pl.DataFrame(items, ["group", "item"], orient="row").explode("item")
