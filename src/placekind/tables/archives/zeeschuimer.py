"""Captures of posts by Zeeschuimer, also as 4CAT saves them. They hold no photos."""

import json
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.geo.areas import is_area
from placekind.tables.archives import (
    ExportedPost,
    LeftOut,
    at,
    list_at,
    text_at,
    to_position,
    to_time,
    twitter,
)
from placekind.tables.formats import format_suffix, open_bytes
from placekind.tables.formats.records import json_lines
from placekind.tables.formats.text import TextFile, max_malformed, report_lines
from placekind.tables.limits import MAX_CELL_BYTES, MAX_UNPACKED

SUFFIXES = (".ndjson", ".jsonl")
LINES_SAMPLED = 5
INSTAGRAM_PHOTO = ("image_versions2.candidates.0.url", "display_url", "display_uri")
LABELS = {"category", "predicted_category"}


def is_capture(path: Path) -> bool:
    """Recognise a capture by its first lines. One with labels is a table, so that it keeps them."""
    if format_suffix(path) not in SUFFIXES:
        return False
    with open_bytes(path) as file:
        for line in islice(iter(lambda: file.readline(MAX_CELL_BYTES), b""), LINES_SAMPLED):
            with suppress(ValueError, RecursionError):
                if _post(record := json.loads(line, strict=False)):
                    return LABELS.isdisjoint(record)
    return False


def read(path: Path, encoding: str | None) -> list[ExportedPost]:
    lines = json_lines(TextFile(path, encoding, MAX_UNPACKED))
    found = {number: _post(record) for number, _, record in lines}
    unread = [number for number, post in found.items() if not post]
    if len(unread) > max_malformed(len(found)):
        raise PlacekindError(
            f"From line {unread[0]} on, too many lines of {path} are not posts from Instagram, "
            "TikTok or X. Export it again, one platform to a file."
        )
    report_lines(path, unread, "not a post from Instagram, TikTok or X. It is left out.")
    posts = list(filter(None, found.values()))
    _mark_duplicates(posts)
    for post in posts:
        post.photos = [url for url in post.photos if re.fullmatch(r"https?://[^\s;|]+", url)]
        if post.position and is_area(post.place):  # It is the town's centre, not the author's spot.
            post.position = None
    return posts


def _post(record: Any) -> ExportedPost | None:
    # 4CAT puts the platform's object on top, and the rest within it.
    meta = at(record, "__import_meta") or record
    item = at(record, "data") if meta is record else record
    read_item = PLATFORMS.get(text_at(meta, "source_platform"))
    if not read_item or not isinstance(item, dict):
        return None
    post = read_item(item)
    # JavaScript rounds an id that it holds as a number.
    ids = (item.get("rest_id"), meta.get("item_id"), post.id)
    post.id = next((id_ for id_ in ids if id_ and isinstance(id_, str)), text_at(meta, "item_id"))
    return post


def _mark_duplicates(posts: list[ExportedPost]) -> None:
    """Keep the fullest copy of a post. It is captured whenever it is seen, even as a thumbnail."""
    seen = set()
    for post in sorted(posts, key=lambda post: (post.time is None, not post.text)):
        if post.id and post.id in seen:
            post.left_out = post.left_out or LeftOut.DUPLICATE
        seen.add(post.id)


def _from_instagram(item: Any) -> ExportedPost:
    """Read an item from Instagram. Of two paths to one value, older items have the second."""
    children = [at(edge, "node") for edge in list_at(item, "edge_sidecar_to_children.edges")]
    media = list_at(item, "carousel_media") or children or [item]
    post = ExportedPost(
        id=text_at(item, "id", "pk"),
        text=text_at(item, "caption.text", "edge_media_to_caption.edges.0.node.text"),
        photos=[text_at(medium, *INSTAGRAM_PHOTO) for medium in media],
        time=to_time(at(item, "taken_at", "taken_at_timestamp")),
        place=text_at(item, "location.name"),
        position=to_position(at(item, "location.lng"), at(item, "location.lat")),
        descriptions=[text_at(medium, "accessibility_caption") for medium in (item, *media)],
    )
    if at(item, "product_type") == "ad":
        post.left_out = LeftOut.ADVERT
    elif at(item, "user.is_private", "owner.is_private"):
        post.left_out = LeftOut.PRIVATE
    return post


def _from_x(item: Any) -> ExportedPost:
    item = at(item, "tweet") or item  # One with limits on its replies is wrapped.
    post = twitter.from_tweet(at(item, "legacy"))
    note = at(item, "note_tweet.note_tweet_results.result")
    if text := text_at(note, "text"):
        post.text = twitter.with_links(text, twitter.expanded(list_at(note, "entity_set.urls")))
    user = at(item, "core.user_results.result")
    if at(item, "promoted"):
        post.left_out = LeftOut.ADVERT
    elif at(user, "privacy.protected", "legacy.protected") or at(item, "user.protected"):
        post.left_out = post.left_out or LeftOut.PRIVATE
    return post


def _from_tiktok(item: Any) -> ExportedPost:
    is_private = at(item, "author.privateAccount")
    return ExportedPost(
        id=text_at(item, "id"),
        text=text_at(item, "desc"),
        time=to_time(at(item, "createTime")),
        place=text_at(item, "poi.name"),
        left_out=LeftOut.ADVERT if at(item, "isAd") else LeftOut.PRIVATE if is_private else None,
    )


PLATFORMS = {
    "instagram.com": _from_instagram,
    "tiktok.com": _from_tiktok,
    **dict.fromkeys(["twitter.com", "x.com"], _from_x),
}
