"""Read `scenes.toml`, and link a list's categories to its scenes."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from placekind.arrays import Bools, Floats
from placekind.knowledge import groups
from placekind.knowledge.links import Links
from placekind.knowledge.senses import LIKELY, SURE
from placekind.knowledge.titles import plain
from placekind.tables.categories import Taxonomy

NAMES_AS_EXAMPLES = 3
MIN_SHARE = 0.25  # Of a scene's places or of a category's, for the one to stand for the other.


class Scene(NamedTuple):
    posts: list[str]
    words: list[str]


class Linked(NamedTuple):
    scenes: list[Scene]  # The file's, and then one for each category that needs its own.
    shares: Floats  # [scenes, categories]. A scene that is on no category's list has none.
    kinds: Floats  # [kinds, categories]: the same for the world model's kinds.
    is_guess: Bools  # By category: whether its name alone stands for it, and is hardly understood.


@cache
def _file() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("scenes.toml").read_text(encoding="utf-8"))


def _posts(text: str) -> list[str]:
    return [post.strip() for post in re.split(r"[|\n]", text) if post.strip()]


def unclear_posts() -> list[str]:
    return _posts(_file()["unclear"]["posts"])


def sayings(whereabouts: str) -> list[str]:
    """Give posts whose writer is "there", or "elsewhere", each about a third of the places."""
    unclear = _file()["unclear"]
    places, forms = unclear["places"].split("; "), _posts(unclear[whereabouts])
    return [form.format(place) for n, form in enumerate(forms) for place in places[n % 3 :: 3]]


def cues() -> list[str]:
    return list(_file()["unclear"]["cues"].split("; "))


@cache
def vocabulary() -> dict[str, int]:
    """The scenes' own words, with a rank for splitting hashtags."""
    said = (
        scene[key] for scene in _file()["scenes"].values() for key in ("names", "words", "posts")
    )
    return dict.fromkeys(re.findall(r"[a-z]{3,}", " ".join(said)), 10_000)


def link(taxonomy: Taxonomy, kinds: list[str], as_places: Callable[[Taxonomy], Links]) -> Linked:
    """Link a list to scenes and `kinds`. A name that is no scene's is read by `as_places`."""
    listed, table = _file()["scenes"], taxonomy.table
    titles = [plain(path[-1]) for path in taxonomy.paths]
    members = np.array([_named(title) for title in titles]).T  # [scenes, categories]
    is_rest = np.isin(titles, groups.words(groups.OTHER))
    is_told = (table["tags"] + table["description"] + table["examples"] != "").to_numpy()
    needs_scene = (~members.any(axis=0) & ~is_rest) | is_told
    holds = np.array([_kinds(scene["kinds"], kinds) for scene in listed.values()], np.float32)
    claims = np.zeros((holds.shape[1], len(titles)), np.float32)
    is_guess = needs_scene & ~is_told
    if needs_scene.any():
        links = as_places(taxonomy)
        is_guess &= links.confidence < SURE
        claims = links.claims * (needs_scene & (links.confidence >= LIKELY))
        common = holds * links.world.commonness
        members |= common @ claims / common.sum(axis=1, keepdims=True).clip(min=1e-9) >= MIN_SHARE
    shares = _to_narrowest(members)
    shares += np.outer(~members.any(axis=1), is_rest / max(is_rest.sum(), 1))
    by_kind = claims + _to_narrowest(holds.T > 0) @ shares * (1 - claims.sum(axis=1, keepdims=True))
    scenes = [
        Scene(
            _posts(scene["posts"]) + names[:NAMES_AS_EXAMPLES], names + scene["words"].split("; ")
        )
        for scene in listed.values()
        if (names := scene["names"].split("; "))
    ]
    examples = taxonomy.examples
    for number in np.flatnonzero(needs_scene | (shares.max(axis=0) < 1) & ~is_rest).tolist():
        title, told = titles[number], examples.filter(category=number)["text"].str.to_lowercase()
        said = [title, *(f"{lead} the {title}" for lead in ("at", "here at", "a day at", "in"))]
        scenes.append(
            Scene([*said, *told, *filter(None, [table["description"][number]])], [title, *told])
        )
        shares = np.vstack([shares, np.arange(len(titles)) == number])
    return Linked(scenes, shares.astype(np.float32), by_kind.astype(np.float32), is_guess)


def _named(title: str) -> list[bool]:
    """The scenes that a name stands for, whole or by its parts: "cafe / restaurant"."""
    found = _by_name(title)
    if not found:
        parts = [
            _by_name(part) for part in re.split(r" (?:and|or|y|et|und) |[\s/&,+、]+", title) if part
        ]
        found = set().union(*parts) if all(parts) else set()
    return [scene in found for scene in _file()["scenes"]]


def _by_name(name: str) -> set[str]:
    names = _names()
    return (
        names.get(name)
        or names.get(name.removesuffix("s"))
        or names.get(name.removesuffix("es"), set())
    )


@cache
def _names() -> dict[str, set[str]]:
    names = {
        plain(n): {key}
        for key, scene in _file()["scenes"].items()
        for n in scene["names"].split("; ")
    }
    for key, group in _file()["groups"].items():
        names |= {
            plain(n): set(group["of"].split()) for n in [key, *group.get("names", key).split("; ")]
        }
    return names


def _kinds(patterns: str, kinds: list[str]) -> Bools:
    return np.asarray(
        np.any([groups.among(pattern, kinds) for pattern in patterns.split()], axis=0)
    )


def _to_narrowest(members: Bools) -> Floats:
    """Deals each row out among those of its columns that have the fewest rows."""
    sizes = np.where(members, members.sum(axis=0), np.inf)
    is_narrowest = members & (sizes == sizes.min(axis=1, keepdims=True))
    return np.asarray(is_narrowest / is_narrowest.sum(axis=1, keepdims=True).clip(min=1))
