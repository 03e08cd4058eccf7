"""Instagram's download, in JSON."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.archives import (
    Export,
    ExportedPost,
    LeftOut,
    at,
    list_at,
    text_at,
    to_position,
    to_time,
)
from placekind.tables.archives.members import VIDEO_AND_AUDIO
from placekind.tables.limits import MAX_DEPTH

ACTIVITY = "your_instagram_activity"
POSTS = r"posts(_\d+)?"
FOLDERS = (f"{ACTIVITY}/media", f"{ACTIVITY}/content", "content", "")
SIGNS = {
    rf"({POSTS}|reels|stories)\.json": rb'"(media|ig_stories)"\s*:\s*\[[\s\S]*"uri"',
    r"media\.json": rb'\{\s*"(photos|videos|stories|profile|direct)"\s*:[\s\S]*"taken_at"',
    r"posts_\d+\.html": b"",
    ACTIVITY: b"",
}
# Each kind of file, and why its posts are left out.
FILES = {
    POSTS: None,
    r"reels(_\d+)?|igtv_videos": None,
    r"stories(_\d+)?": LeftOut.STORY,
    r"archived_posts(_\d+)?": LeftOut.PRIVATE,
    "recently_deleted_content": LeftOut.DELETED,
}
# The lists in media.json, which downloads had until 2020.
OLD_LISTS = {"photos": None, "videos": None, "stories": LeftOut.STORY, "direct": LeftOut.DIRECT}


def read(export: Export) -> list[ExportedPost]:
    posts = [*_posts(export), *_old_posts(export)]
    if not posts and export.files(r".*\.html"):
        raise PlacekindError(
            f"{export.path()} is an Instagram download in HTML. "
            "Download your information again, with the format set to JSON."
        )
    if export.children("media/posts") and not export.files(rf"{POSTS}\.json"):
        log.warning(f"{export.path()} has photos in media/posts, but no file of their posts.")
    for inbox in (f"{ACTIVITY}/messages/inbox", "messages/inbox"):
        threads = (f"{inbox}/{thread}" for thread in export.children(inbox))
        names = (f"{thread}/{name}" for thread in threads for name in export.children(thread))
        export.count_messages((name for name in names if name.endswith(".json")), "sender_name")
    return posts


def _posts(export: Export) -> list[ExportedPost]:
    """Read each post once. One that any file lists as private or deleted is left out."""
    posts: dict[object, ExportedPost] = {}
    for stem, left_out in FILES.items():
        for name, document in export.documents(rf"({stem})\.json"):
            if isinstance(document, dict):  # A post that stands bare, or a list under one key.
                is_post = "media" in document or "label_values" in document
                document = [document] if is_post else next(iter(document.values()), [])
            for entry in export.entries(name, document):
                post = _post(entry)
                first = posts.setdefault(post.id or len(posts), post)
                first.text, first.left_out = first.text or post.text, first.left_out or left_out
                first.position = first.position or post.position
    return list(posts.values())


def _media(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield each photo and video. Since 2026 they lie within `label_values`, at several depths."""
    if at(value, "uri"):
        yield value
    elif isinstance(value, dict | list) and depth < MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _media(inner, depth + 1)


def _post(entry: Any) -> ExportedPost:
    media = list(_media(entry))
    labelled = {text_at(pair, "label"): pair for pair in list_at(entry, "label_values")}
    caption = text_at(labelled, "Caption.value")
    titles = (text_at(item, "title") for item in [entry, *media])
    times = (at(item, "creation_timestamp", "timestamp") for item in [entry, *media])
    positions = (
        to_position(at(exif, "longitude"), at(exif, "latitude"))
        for about in (at(medium, "media_metadata") for medium in media)
        for exif in list_at(about, "photo_metadata.exif_data", "video_metadata.exif_data")
    )
    # A file may have no extension.
    stills = (medium for medium in media if not at(medium, "media_metadata.video_metadata"))
    return ExportedPost(
        id=PurePosixPath(text_at(media, "0.uri")).stem,
        text=_repaired(caption or next(filter(None, titles), "")),
        photos=_photos([*dict.fromkeys(text_at(medium, "uri") for medium in stills)], "media"),
        time=to_time(next(filter(None, times), None)),
        position=next(filter(None, positions), None),
    )


def _old_posts(export: Export) -> list[ExportedPost]:
    """Read media.json, where each photo is an entry. Those of one post share time and caption."""
    posts: dict[tuple[object, ...], ExportedPost] = {}
    for name, document in export.documents(r"media\.json"):
        for key, left_out in OLD_LISTS.items():
            for entry in export.entries(name, at(document, key) or []):
                path, time = text_at(entry, "path"), to_time(entry.get("taken_at"))
                post = ExportedPost(
                    id=PurePosixPath(path).stem,
                    text=_repaired(text_at(entry, "caption")),
                    time=time,
                    place=_repaired(text_at(entry, "location")),
                    left_out=left_out,
                )
                post = posts.setdefault((left_out, time or path, post.text), post)
                post.photos += _photos([path], key)
    return list(posts.values())


def _photos(paths: list[str], folder: str) -> list[str]:
    """Keep the photos. One outside `folder` counts as missing, since other files may be near."""
    stills = (path for path in paths if path and not path.lower().endswith(VIDEO_AND_AUDIO))
    return [path if path.startswith(f"{folder}/") else "" for path in stills]


def _repaired(text: str) -> str:
    """Decode text in which Instagram has escaped each byte of UTF-8 as if it were a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode("utf-8")
    return text
