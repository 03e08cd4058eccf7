"""Read X's archive, and single tweets as the archive and X's website give them."""

import csv
import html
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.archives import (
    DOWNLOAD_AGAIN,
    UNPACK_ALL,
    Export,
    Json,
    LeftOut,
    Position,
    Post,
    to_position,
)
from placekind.tables.archives.members import children, read_texts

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
TWEETS = f"(tweets?|{MONTH})"
# A tweet may be in two of these, and then the first says what it is.
FILES = {
    "deleted-tweets?": LeftOut.DELETED,
    "twitter-circle-tweet": LeftOut.PRIVATE,
    TWEETS: None,
    "community-tweet": None,
}
REPOST_KEYS = ("retweeted_status", "retweeted_status_id", "retweeted_status_result")
VERSIONS = ("edit_info.initial.editTweetIds.*", "edit_info.edit.editControlInitial.editTweetIds.*")
LINK = r"https?://t\.co/\w+"
NOTE_DELAYS = sorted(range(-10, 11), key=abs)  # Seconds between a long text and its tweet.


def read(export: Export) -> list[Post]:
    """Read the tweets, oldest first, since the archive has no order."""
    _check_parts(export)
    export.count_messages(export.files("direct-messages?(-group)?" + PART), "messageCreate")
    notes, superseded, posts = _notes(export), set[str](), dict[str, Post]()
    folder = export.folder.relative_to(export.root)
    for source, tweet, left_out in _tweets(export):
        if not (post := from_tweet(tweet)).id:
            export.unread[LeftOut.UNREADABLE] += 1
            continue
        if notes and post.time:
            _complete(post, tweet.text("full_text"), int(post.time.timestamp()), notes)
        for at, url in enumerate(post.photos):
            # Those of deleted-tweets.js are in deleted_tweets_media, and so on.
            kinds = (re.sub(PART, "", source).replace("-", "_"), "tweets", "tweet")
            names = (f"{kind}_media/{post.id}-{url.rpartition('/')[2]}" for kind in kinds)
            post.photos[at] = export.first(*((folder / name).as_posix() for name in names))
        post.left_out = left_out or post.left_out
        superseded.update(tweet.texts(*VERSIONS)[:-1], tweet.texts("edit_info.edit.initialTweetId"))
        posts.setdefault(post.id, post)
    for post in (posts[id_] for id_ in superseded & posts.keys()):
        post.left_out = post.left_out or LeftOut.EDITED
    return sorted(posts.values(), key=lambda post: post.time.timestamp() if post.time else 0)


def from_tweet(tweet: Json) -> Post:
    """Read one tweet. Its photos are URLs."""
    text = html.unescape(tweet.text("full_text", "text"))
    media = tweet.each("extended_entities.media.*", "entities.media.*")  # The latter has only one.
    photos = [medium for medium in media if medium.get("type") == "photo"]
    is_venue = tweet.get("place.place_type") == "poi"
    return Post(
        id=tweet.text("id_str", "id"),
        text=with_links(text, tweet.each("entities.urls.*"), {m.text("url") for m in media}),
        photos=[photo.text("media_url_https") for photo in photos],
        tags=tweet.texts("entities.hashtags.*.text"),
        time=tweet.time("created_at"),
        place=tweet.text("place.name", "place.full_name") if is_venue else "",
        position=_position(tweet, is_venue),
        descriptions=[photo.text("ext_alt_text") for photo in photos],
        left_out=LeftOut.REPOST if text.startswith("RT @") or tweet.get(*REPOST_KEYS) else None,
    )


def with_links(text: str, urls: list[Json], dropped: Collection[str] = ()) -> str:
    """Replace each t.co link with what the author typed, or with nothing if it is `dropped`."""
    typed = {url.text("url", "shortUrl"): url.text("expanded_url", "expandedUrl") for url in urls}
    return re.sub(LINK, lambda m: "" if m[0] in dropped else typed.get(m[0]) or m[0], text).strip()


def _tweets(export: Export) -> Iterator[tuple[str, Json, LeftOut | None]]:
    """Yield each tweet, after its file's name, and why that file's are left out."""
    for pattern, left_out in FILES.items():
        for file, document in export.documents(pattern + PART):
            for entry in export.entries(file, document.value):  # An early one has no wrapper.
                yield file.name, Json(entry.get("tweet") or entry.value), left_out
    if not export.files(TWEETS + PART):
        for file, text in read_texts(export.files(r"tweets\.csv")):
            for row in csv.DictReader(io.StringIO(text, newline="")):
                row |= {"id": row.get("tweet_id"), "created_at": row.get("timestamp")}
                yield file.name, Json(row), None


def _check_parts(export: Export) -> None:
    if not export.files(f"{TWEETS}{PART}|tweets.csv"):
        raise PlacekindError(f"{export.folder} has no tweets.js. {DOWNLOAD_AGAIN}")
    for _, manifest in export.documents(r"manifest\.js"):
        listed = map(PurePosixPath, manifest.texts("dataTypes.tweets.files.*.fileName"))
        if absent := ", ".join(sorted({file.name for file in listed} - {*children(export.folder)})):
            log.warning(f"{export.root} lacks {absent}, so some posts are missing. {UNPACK_ALL}")


def _position(tweet: Json, is_venue: bool) -> Position | None:
    """Read a geotag. Some archives swap its numbers, so the order nearer to its place wins."""
    corners = tweet.each("place.bounding_box.coordinates.*.*")
    box = [found for corner in corners if (found := to_position(*corner.values("*")))]
    pair = tweet.values("coordinates.coordinates.*") or tweet.values("geo.coordinates.*")[::-1]
    orders = filter(None, [to_position(*pair), to_position(*pair[::-1])])
    if not box:
        return next(orders, None)
    lons, lats = zip(*box, strict=True)

    def outside(point: Position) -> float:
        lon, lat = point
        return max(min(lons) - lon, lon - max(lons), min(lats) - lat, lat - max(lats), 0)

    return min(orders, key=outside, default=box[0] if is_venue else None)  # Its box is a point.


def _notes(export: Export) -> dict[int, list[Json]]:
    """List the long texts by the Unix second when they were written."""
    notes: dict[int, list[Json]] = defaultdict(list)
    for _, document in export.documents("note-tweet" + PART):
        for note in document.each("*.noteTweet"):
            if time := note.time("createdAt"):
                notes[int(time.timestamp())] += note.each("core")
    return notes


def _complete(post: Post, cut: str, second: int, notes: dict[int, list[Json]]) -> None:
    """Give a post its long text. No id joins the two, so it goes by their time and their start."""
    for note in (note for delay in NOTE_DELAYS for note in notes.get(second + delay, ())):
        if _words(cut) and _words(note.text("text")).startswith(_words(cut)):
            post.text = with_links(note.text("text"), note.each("urls.*"))
            post.tags += note.texts("hashtags.*.text")
            return


def _words(text: str) -> str:
    """Drop what a tweet has and its long text lacks: first mentions, links and the ellipsis."""
    return re.sub(rf"\A(@\w+\s+)+|{LINK}|…|\s", "", html.unescape(text))
