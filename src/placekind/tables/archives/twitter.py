"""Read X's archive, and single tweets as the archive and X's website give them."""

import csv
import html
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from placekind.progress import log
from placekind.tables.archives import (
    Export,
    ExportedPost,
    LeftOut,
    Position,
    at,
    list_at,
    text_at,
    to_position,
    to_time,
)

Notes: TypeAlias = dict[int, list[Any]]  # Long texts, by the Unix second when they were written.

PART = r"(-part\d+)?\.js"
# Until 2019, an archive had a file for each month, and the same tweets again in tweets.csv.
MONTH = r"\d{4}_\d\d"
OLD_HEADER = (  # With no other column, such as one of labels.
    rb"\A\W*tweet_id(\W+(in_reply_to_\w+|timestamp|source|text))+"
    rb'(\W+(retweeted_\w+|expanded_urls))+"?\r?\n'
)
FOLDERS = ("data/js/tweets", "data", "")
SIGNS = {
    "tweets?" + PART: b"",
    r"manifest\.js": b"__THAR_CONFIG",
    MONTH + PART: b"Grailbird",
    r"tweets\.csv": OLD_HEADER,
}
# A tweet may be in two of these, and then the first says what it is.
FILES = {
    "deleted-tweets?": LeftOut.DELETED,
    "twitter-circle-tweet": LeftOut.PRIVATE,
    f"(tweets?|{MONTH})": None,
    "community-tweet": None,
}
REPOST_KEYS = ("retweeted_status", "retweeted_status_id", "retweeted_status_result")
LINK = r"https?://t\.co/\w+"
NOTE_DELAYS = sorted(range(-10, 11), key=abs)  # Seconds between a long text and its tweet.


def read(export: Export) -> list[ExportedPost]:
    """Read the tweets, oldest first, since the archive has no order."""
    if not export.files(f"(tweets?|{MONTH}){PART}|tweets.csv"):
        raise export.damaged(export.folder, "has no tweets.js")
    _check_parts(export)
    export.count_messages(export.files("direct-messages?(-group)?" + PART), "messageCreate")
    notes, superseded = _notes(export), set[str]()
    posts: dict[str, ExportedPost] = {}
    for name, tweet, left_out in _tweets(export):
        post = from_tweet(tweet)
        if not post.id:
            export.unread[LeftOut.UNREADABLE] += 1
            continue
        if note := _note_of(post, tweet, notes):
            links = expanded(list_at(note, "urls"), "shortUrl", "expandedUrl")
            post.text = with_links(text_at(note, "text"), links)
            post.tags += [text_at(tag, "text") for tag in list_at(note, "hashtags")]
        post.photos = [_file(export, name, post.id, url) for url in post.photos]
        post.left_out = left_out or post.left_out
        superseded.update(_earlier_versions(tweet))
        posts.setdefault(post.id, post)
    for post in (posts[id_] for id_ in superseded & posts.keys()):
        post.left_out = post.left_out or LeftOut.EDITED
    return sorted(posts.values(), key=lambda post: post.time.timestamp() if post.time else 0)


def from_tweet(tweet: Any) -> ExportedPost:
    """Read one tweet. Its photos are URLs."""
    text = html.unescape(text_at(tweet, "full_text", "text"))
    # `entities` has only the first.
    media = list_at(tweet, "extended_entities.media", "entities.media")
    photos = [medium for medium in media if at(medium, "type") == "photo"]
    links = expanded(list_at(tweet, "entities.urls")) | {text_at(m, "url"): "" for m in media}
    is_venue = at(tweet, "place.place_type") == "poi"
    is_repost = text.startswith("RT @") or at(tweet, *REPOST_KEYS)
    return ExportedPost(
        id=text_at(tweet, "id_str", "id"),
        text=with_links(text, links),
        photos=[text_at(photo, "media_url_https") for photo in photos],
        tags=[text_at(tag, "text") for tag in list_at(tweet, "entities.hashtags")],
        time=to_time(at(tweet, "created_at")),
        place=text_at(tweet, "place.name", "place.full_name") if is_venue else "",
        position=_position(tweet, is_venue),
        descriptions=[text_at(photo, "ext_alt_text") for photo in photos],
        left_out=LeftOut.REPOST if is_repost else None,
    )


def expanded(urls: list[Any], short: str = "url", whole: str = "expanded_url") -> dict[str, str]:
    return {text_at(url, short): text_at(url, whole) for url in urls if text_at(url, whole)}


def with_links(text: str, links: dict[str, str]) -> str:
    """Replace each t.co link with what the author typed."""
    return re.sub(LINK, lambda link: links.get(link[0], link[0]), text).strip()


def _tweets(export: Export) -> Iterator[tuple[str, Any, LeftOut | None]]:
    for pattern, left_out in FILES.items():
        for name, document in export.documents(pattern + PART):
            for entry in export.entries(name, document):
                yield name, entry.get("tweet", entry), left_out  # Early ones have no wrapper.
    if not export.files(f"(tweets?|{MONTH}){PART}"):
        for data in export.contents(export.files(r"tweets\.csv")):
            for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig", "replace"), newline="")):
                row |= {"id": row.get("tweet_id"), "created_at": row.get("timestamp")}
                yield "", row, None


def _check_parts(export: Export) -> None:
    for _, manifest in export.documents(r"manifest\.js"):
        listed = list_at(manifest, "dataTypes.tweets.files")
        names = {posixpath.basename(text_at(file, "fileName")) for file in listed}
        if absent := sorted(names - {*export.children(export.folder)}):
            log.warning(
                f"{export.path()} lacks {', '.join(absent)}, so some posts are missing. "
                "If it came in several zips, unpack them all into one folder."
            )


def _file(export: Export, source: str, id_: str, url: str) -> str:
    """Find a photo's file. Those of deleted-tweets.js are in deleted_tweets_media, and so on."""
    kind = re.sub(PART, "", posixpath.basename(source)).replace("-", "_")
    name = f"{id_}-{url.rpartition('/')[2]}"
    folders = (posixpath.join(export.folder, f"{stem}_media") for stem in (kind, "tweets", "tweet"))
    return export.first(*(f"{folder}/{name}" for folder in folders))


def _position(tweet: Any, is_venue: bool) -> Position | None:
    """Read a geotag. Some archives swap its numbers, so the order nearer to its place wins."""
    box = _positions(list_at(tweet, "place.bounding_box.coordinates.0"))
    pair = list_at(tweet, "coordinates.coordinates") or list_at(tweet, "geo.coordinates")[::-1]
    orders = _positions([pair, pair[::-1]])
    if not box:
        return orders[0] if orders else None
    lons, lats = zip(*box, strict=True)

    def outside(point: Position) -> float:
        lon, lat = point
        return max(min(lons) - lon, lon - max(lons), min(lats) - lat, lat - max(lats), 0)

    return min(orders, key=outside, default=box[0] if is_venue else None)  # Its box is a point.


def _positions(pairs: Iterable[Any]) -> list[Position]:
    return [found for pair in pairs if type(pair) is list and (found := to_position(*pair[:2]))]


def _earlier_versions(tweet: Any) -> list[str]:
    info = at(tweet, "edit_info")
    ids = list_at(info, "initial.editTweetIds", "edit.editControlInitial.editTweetIds")
    return [*map(str, ids[:-1]), text_at(info, "edit.initialTweetId")]


def _notes(export: Export) -> Notes:
    notes: Notes = defaultdict(list)
    for _, document in export.documents("note-tweet" + PART):
        for entry in document if isinstance(document, list) else ():
            if time := to_time(at(entry, "noteTweet.createdAt")):
                notes[int(time.timestamp())].append(at(entry, "noteTweet.core"))
    return notes


def _note_of(post: ExportedPost, tweet: Any, notes: Notes) -> Any:
    """Find a tweet's long text. No id joins the two, so it goes by their time and their start."""
    if not (notes and post.time and (start := _words(text_at(tweet, "full_text")))):
        return None
    second = int(post.time.timestamp())
    near = (note for delay in NOTE_DELAYS for note in notes.get(second + delay, ()))
    return next((note for note in near if _words(text_at(note, "text")).startswith(start)), None)


def _words(text: str) -> str:
    """Drop what a tweet has and its long text lacks: first mentions, links and the ellipsis."""
    return re.sub(rf"\A(@\w+\s+)+|{LINK}|…|\s", "", html.unescape(text))
