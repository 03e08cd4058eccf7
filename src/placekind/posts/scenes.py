"""Read `scenes.toml`, and link a list's categories to its scenes."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placekind.arrays import Bools, Floats
from placekind.knowledge import groups
from placekind.knowledge.kinds import shipped_kinds
from placekind.knowledge.tags import LIKELY, SURE, Tags
from placekind.knowledge.titles import plain
from placekind.tables.categories import Taxonomy

NAMES_AS_EXAMPLES = 3
_FILE = tomllib.loads(Path(__file__).with_name("scenes.toml").read_text(encoding="utf-8"))
_SCENES, _UNCLEAR = _FILE["scenes"], _FILE["unclear"]


def _posts(text: str) -> list[str]:
    return [post.strip() for post in re.split(r"[|\n]", text) if post.strip()]


EVERYDAY_PLACES = {name: places.split("; ") for name, places in _FILE["everyday"].items()}
UNCLEAR_POSTS, CUES = _posts(_UNCLEAR["posts"]), _UNCLEAR["cues"].split("; ")


class Scene(NamedTuple):
    posts: list[str]
    words: list[str]


class Linked(NamedTuple):
    scenes: list[Scene]  # The file's, and then one for each category that they do not cover.
    shares: Floats  # [scenes, categories]. A scene that is on no category's list has none.
    kind_shares: Floats  # [kinds, categories]: the same for the world model's kinds.
    is_guess: Bools  # By category: whether its name alone stands for it, and is hardly understood.


def sayings(whereabouts: str) -> list[str]:
    """Give posts whose writer is "there", or "elsewhere", each about a third of the places."""
    places, forms = _UNCLEAR["places"].split("; "), _posts(_UNCLEAR[whereabouts])
    return [form.format(place) for n, form in enumerate(forms) for place in places[n % 3 :: 3]]


@cache
def hashtag_ranks() -> dict[str, int]:
    """Give the scenes' words, each with a rank for splitting hashtags."""
    said = (scene[key] for scene in _SCENES.values() for key in ("names", "words", "posts"))
    return dict.fromkeys(re.findall(r"[a-z]{3,}", " ".join(said)), 10_000)


def link(taxonomy: Taxonomy, as_places: Callable[[Taxonomy], Tags], min_share: float) -> Linked:
    """Link a list to the scenes. A name that is no scene's goes through the mapping for places.

    It then stands for each scene of whose places it takes `min_share`.
    """
    table, titles = taxonomy.table, [plain(path[-1]) for path in taxonomy.paths]
    members = np.array([_named(title) for title in titles]).T  # [scenes, categories]
    is_rest = np.isin(titles, groups.words(groups.OTHER))
    is_told = (table["tags"] + table["description"] + table["examples"] != "").to_numpy()
    needs_scene = (~members.any(axis=0) & ~is_rest) | is_told
    holds = np.array([_kinds(scene["kinds"]) for scene in _SCENES.values()])
    claims, is_guess = np.zeros((holds.shape[1], len(titles))), needs_scene & ~is_told
    if needs_scene.any():
        links = as_places(taxonomy)
        is_guess &= links.confidence < SURE
        claims = links.shares * (needs_scene & (links.confidence >= LIKELY))
        common = holds * links.world.commonness
        members |= common @ claims / common.sum(axis=1, keepdims=True).clip(min=1e-9) >= min_share
    shares = _to_narrowest(members)
    shares += np.outer(~members.any(axis=1), is_rest / max(is_rest.sum(), 1))
    by_kind = claims + _to_narrowest(holds.T) @ shares * (1 - claims.sum(axis=1, keepdims=True))
    scenes = []
    for scene in _SCENES.values():
        names, words = scene["names"].split("; "), scene["words"].split("; ")
        scenes.append(Scene(_posts(scene["posts"]) + names[:NAMES_AS_EXAMPLES], names + words))
    examples = taxonomy.examples
    for number in np.flatnonzero(needs_scene | (shares.max(axis=0) < 1) & ~is_rest).tolist():
        title, told = titles[number], examples.filter(category=number)["text"].str.to_lowercase()
        said = [title, *(f"{lead} the {title}" for lead in ("at", "here at", "a day at", "in"))]
        said += [*told, *filter(None, [table["description"][number]])]
        scenes.append(Scene(said, [title, *told]))
        shares = np.vstack([shares, np.arange(len(titles)) == number])
    return Linked(scenes, shares.astype(np.float32), by_kind.astype(np.float32), is_guess)


def _named(title: str) -> list[bool]:
    """Say which scenes a title names, whole or by all of its parts: "cafe / restaurant"."""
    by_name, parts = _by_name(), re.split(r" (?:and|or|y|et|und) |[\s/&,+、]+", title)
    names = {title} if title in by_name else {*parts} - {""}
    found = {scene for name in names for scene in by_name[name]} if names <= by_name.keys() else ()
    return [scene in found for scene in _SCENES]


@cache
def _by_name() -> dict[str, list[str]]:
    """Give the scenes that each name of a scene or of a group stands for, also in the plural."""
    names = {plain(n): [key] for key, scene in _SCENES.items() for n in scene["names"].split("; ")}
    for key, group in _FILE["groups"].items():
        spellings = [key, *group.get("names", key).split("; ")]
        names |= dict.fromkeys(map(plain, spellings), group["of"].split())
    return {name + ending: names[name] for ending in ("es", "s", "") for name in names}


def _kinds(patterns: str) -> Bools:
    found = [groups.among(pattern, shipped_kinds()) for pattern in patterns.split()]
    return np.asarray(np.any(found, axis=0))


def _to_narrowest(members: Bools) -> Floats:
    """Deal each row out among those of its columns that have the fewest rows."""
    sizes = np.where(members, members.sum(axis=0), np.inf)
    is_narrowest = members & (sizes == sizes.min(axis=1, keepdims=True))
    return np.asarray(is_narrowest / is_narrowest.sum(axis=1, keepdims=True).clip(min=1))
