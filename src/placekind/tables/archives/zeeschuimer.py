"""Captures of posts by Zeeschuimer, also as 4CAT saves them. They hold no photos."""

import json
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from placekind.errors import PlacekindError
from placekind.geo.areas import is_area
from placekind.tables.archives import Json, LeftOut, Post, to_position, twitter
from placekind.tables.formats import format_suffix, open_bytes
from placekind.tables.formats.text import TextFile, max_malformed, report_lines
from placekind.tables.limits import MAX_CELL_BYTES, MAX_UNPACKED

SUFFIXES = (".ndjson", ".jsonl")
X = ("twitter.com", "x.com")
PLATFORMS = ("instagram.com", "tiktok.com", *X)
LINES_SAMPLED = 5
LABELS = {"category", "predicted_category"}
# On each platform, the flags of an advert and of a private account.
ADVERT = ("promoted", "isAd")
PRIVATE = (
    *("user.is_private", "owner.is_private", "author.privateAccount", "user.protected"),
    *("core.user_results.result.privacy.protected", "core.user_results.result.legacy.protected"),
)


def is_capture(path: Path) -> bool:
    """Recognise a capture by its first lines. One with labels is a table, so that it keeps them."""
    if format_suffix(path) not in SUFFIXES or path.is_dir():
        return False
    with open_bytes(path) as file:
        for line in islice(iter(lambda: file.readline(MAX_CELL_BYTES), b""), LINES_SAMPLED):
            with suppress(ValueError, RecursionError):
                if _post(Json(record := json.loads(line, strict=False))):
                    return LABELS.isdisjoint(record)
    return False


def read(path: Path, encoding: str | None) -> list[Post]:
    lines = TextFile(path, encoding, MAX_UNPACKED).json_lines()
    found = {number: _post(Json(record)) for number, _, record in lines}
    unread = [number for number, post in found.items() if not post]
    if len(unread) > max_malformed(len(found)):
        raise PlacekindError(
            f"From line {unread[0]} on, too many lines of {path} are not posts from Instagram, "
            "TikTok or X. Export it again, one platform to a file."
        )
    report_lines(path, unread, "not a post from Instagram, TikTok or X. It is left out.")
    posts, seen = list(filter(None, found.values())), set()
    # A post is captured whenever it is seen, even as a thumbnail. Its fullest copy is kept.
    for post in sorted(posts, key=lambda post: (post.time is None, not post.text)):
        if post.id and post.id in seen:
            post.left_out = post.left_out or LeftOut.DUPLICATE
        seen.add(post.id)
        post.photos = [url for url in post.photos if re.fullmatch(r"https?://[^\s;|]+", url)]
        if post.position and is_area(post.place):  # It is the town's centre, not the author's spot.
            post.position = None
    return posts


def _post(record: Json) -> Post | None:
    # 4CAT puts the platform's object on top, and the rest within it.
    meta = Json(record.get("__import_meta") or record.value)
    item = record if record.get("__import_meta") else Json(record.get("data"))
    platform = meta.text("source_platform")
    if platform not in PLATFORMS or not isinstance(item.value, dict):
        return None
    item = Json(item.get("tweet") or item.value)  # A tweet with limits on its replies is wrapped.
    post = _from_x(item) if platform in X else _from_feed(item)
    # JavaScript rounds an id that it holds as a number.
    exact_id = meta.text("item_id") if isinstance(meta.get("item_id"), str) else ""
    post.id = item.text("rest_id") or exact_id or post.id or meta.text("item_id")
    if item.get(*ADVERT) or item.get("product_type") == "ad":
        post.left_out = LeftOut.ADVERT
    elif item.get(*PRIVATE):
        post.left_out = post.left_out or LeftOut.PRIVATE
    return post


def _from_feed(item: Json) -> Post:
    """Read an item by the paths of today's Instagram, of the earlier one, and of TikTok."""
    media = item.each("carousel_media.*", "edge_sidecar_to_children.edges.*.node") or [item]
    addresses = ("image_versions2.candidates.*.url", "display_url", "display_uri")
    return Post(
        id=item.text("id", "pk"),
        text=item.text("caption.text", "edge_media_to_caption.edges.*.node.text", "desc"),
        photos=[medium.text(*addresses) for medium in media],
        time=item.time("taken_at", "taken_at_timestamp", "createTime"),
        place=item.text("location.name", "poi.name"),
        position=to_position(item.get("location.lng"), item.get("location.lat")),
        descriptions=[medium.text("accessibility_caption") for medium in (item, *media)],
    )


def _from_x(item: Json) -> Post:
    post = twitter.from_tweet(Json(item.get("legacy")))
    note = Json(item.get("note_tweet.note_tweet_results.result"))
    post.text = twitter.with_links(note.text("text"), note.each("entity_set.urls.*")) or post.text
    return post
