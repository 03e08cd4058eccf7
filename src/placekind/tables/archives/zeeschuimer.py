"""Captures of Instagram and X by Zeeschuimer, also as 4CAT saves them. They hold no photos."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.tables.archives import twitter
from placekind.tables.archives.base import (
    ExportedPost,
    LeftOut,
    at,
    list_at,
    text_at,
    to_position,
    to_time,
)
from placekind.tables.formats.base import format_suffix, max_malformed, open_bytes, report_lines
from placekind.tables.limits import MAX_CELL_BYTES, check_unpacked, too_long

LINES_SAMPLED = 5
LABELS = {"category", "predicted_category"}


def is_capture(path: Path) -> bool:
    """One that has been given labels is a table, so that it keeps them."""
    if format_suffix(path) not in (".ndjson", ".jsonl"):
        return False
    with open_bytes(path) as file:
        lines = islice(iter(lambda: file.readline(MAX_CELL_BYTES), b""), LINES_SAMPLED)
        records = [_record(line) for line in lines]
    return any(map(_post, records)) and not any(LABELS & record.keys() for record in records)


def read(path: Path) -> list[ExportedPost]:
    posts: list[ExportedPost] = []
    unread: list[int] = []
    for number, line in _lines(path):
        if post := _post(_record(line)):
            posts.append(post)
        else:
            unread.append(number)
    if len(unread) > max_malformed(len(posts) + len(unread)):
        raise PlacekindError(
            f"From line {unread[0]} on, too many lines of {path} are not posts from Instagram "
            "or X. Export it again, one platform to a file."
        )
    report_lines(path, unread, "not a post from Instagram or X. It is left out.")
    _mark_duplicates(posts)
    return posts


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    size = 0
    with open_bytes(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CELL_BYTES), b""), start=1):
            check_unpacked(path, size := size + len(line))
            if len(line) == MAX_CELL_BYTES:
                raise too_long(str(path))
            if line.strip():
                yield number, line


def _record(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(
            record := json.loads(line.decode("utf-8-sig", "replace"), strict=False), dict
        ):
            return record
    return {}


def _post(record: dict[str, Any]) -> ExportedPost | None:
    # 4CAT puts the platform's object on top, and the rest within it.
    meta = record.get("__import_meta", record)
    item = record.get("data") if meta is record else record
    read_item = PLATFORMS.get(text_at(meta, "source_platform"))
    if not read_item or not isinstance(item, dict):
        return None
    post = read_item(item)
    post.id = text_at(meta, "item_id") or post.id
    return post


def _mark_duplicates(posts: list[ExportedPost]) -> None:
    """A post is captured each time that it is seen, and only in part on a page of thumbnails."""
    seen = set()
    for post in sorted(posts, key=lambda post: (post.time is None, not post.text)):
        if post.id and post.id in seen:
            post.left_out = post.left_out or LeftOut.DUPLICATE
        seen.add(post.id)


def _from_instagram(item: Any) -> ExportedPost:
    """Older items have the keys that come second here."""
    children = [at(edge, "node") for edge in list_at(item, "edge_sidecar_to_children", "edges")]
    media = list_at(item, "carousel_media") or children or [item]
    urls = (
        text_at(medium, "image_versions2", "candidates", 0, "url")
        or text_at(medium, "display_url")
        or text_at(medium, "display_uri")
        for medium in media
    )
    post = ExportedPost(
        id=text_at(item, "id") or text_at(item, "pk"),
        text=text_at(item, "caption", "text")
        or text_at(item, "edge_media_to_caption", "edges", 0, "node", "text"),
        photos=[url for url in urls if url],
        time=to_time(at(item, "taken_at") or at(item, "taken_at_timestamp")),
        place=text_at(item, "location", "name"),
        position=to_position(at(item, "location", "lng"), at(item, "location", "lat")),
        descriptions=[text_at(medium, "accessibility_caption") for medium in (item, *media)],
    )
    if at(item, "product_type") == "ad":
        post.left_out = LeftOut.ADVERT
    elif at(item, "user", "is_private") is True or at(item, "owner", "is_private") is True:
        post.left_out = LeftOut.PRIVATE
    return post


def _from_x(item: Any) -> ExportedPost:
    post = twitter.from_tweet(at(item, "legacy"))
    note = at(item, "note_tweet", "note_tweet_results", "result")
    if text := text_at(note, "text"):
        post.text = twitter.with_links(text, twitter.expanded(list_at(note, "entity_set", "urls")))
    user = at(item, "core", "user_results", "result")
    accounts = (at(user, "privacy"), at(user, "legacy"), at(item, "user"))
    if at(item, "promoted"):
        post.left_out = LeftOut.ADVERT
    elif any(at(account, "protected") is True for account in accounts):
        post.left_out = post.left_out or LeftOut.PRIVATE
    return post


PLATFORMS = {"instagram.com": _from_instagram, "twitter.com": _from_x, "x.com": _from_x}
