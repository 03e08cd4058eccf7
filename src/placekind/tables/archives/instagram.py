"""Instagram's download, in JSON."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from placekind.errors import PlacekindError
from placekind.tables.archives.base import (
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

ACTIVITY = "your_instagram_activity"
FOLDERS = (f"{ACTIVITY}/media", f"{ACTIVITY}/content", "content", "")
SIGNS = {
    r"(posts_\d+|reels|stories)\.json": rb'"(media|ig_stories)"\s*:\s*\[[\s\S]*"uri"',
    r"media\.json": rb'\{\s*"(photos|videos|stories|profile|direct)"\s*:[\s\S]*"taken_at"',
    r"posts_\d+\.html": b"",
    ACTIVITY: b"",
}
# Each file, the key of its list, and why its posts are left out.
FILES: list[tuple[str, tuple[str, ...], LeftOut | None]] = [
    (r"posts_\d+", (), None),
    ("reels", ("ig_reels_media",), None),
    ("igtv_videos", ("ig_igtv_media",), None),
    ("stories", ("ig_stories",), LeftOut.STORY),
    ("archived_posts", ("ig_archived_post_media",), LeftOut.PRIVATE),
    ("recently_deleted_content", ("ig_recently_deleted_media",), LeftOut.DELETED),
]
# The lists in media.json, which downloads had until 2020.
OLD_LISTS = {"photos": None, "videos": None, "stories": LeftOut.STORY, "direct": LeftOut.DIRECT}


def read(export: Export) -> list[ExportedPost]:
    posts = [*_posts(export), *_old_posts(export)]
    if not posts and export.files(r".*\.html"):
        raise PlacekindError(
            f"{export.path()} is an Instagram download in HTML. "
            "Download your information again, with the format set to JSON."
        )
    for inbox in (f"{ACTIVITY}/messages/inbox", "messages/inbox"):
        threads = (f"{inbox}/{thread}" for thread in export.children(inbox))
        names = (f"{thread}/{name}" for thread in threads for name in export.children(thread))
        export.count_messages((name for name in names if name.endswith(".json")), "sender_name")
    return posts


def _posts(export: Export) -> Iterator[ExportedPost]:
    for stem, keys, left_out in FILES:
        for name, document in export.documents(stem + r"\.json"):
            listed = at(document, *keys)
            # A file of one post may hold it bare.
            for entry in export.entries(name, [listed] if at(listed, "media") else listed):
                yield _post(entry, left_out)


def _post(entry: Any, left_out: LeftOut | None) -> ExportedPost:
    media = list_at(entry, "media") or [entry]  # A story is its own medium.
    positions = (
        to_position(at(exif, "longitude"), at(exif, "latitude"))
        for medium in media
        for kind in ("photo_metadata", "video_metadata")
        for exif in list_at(medium, "media_metadata", kind, "exif_data")
    )
    # A file may have no extension.
    stills = (medium for medium in media if not at(medium, "media_metadata", "video_metadata"))
    return ExportedPost(
        id=PurePosixPath(text_at(media, 0, "uri")).stem,
        text=_repaired(text_at(entry, "title") or text_at(media, 0, "title")),
        photos=_photos([text_at(medium, "uri") for medium in stills], "media"),
        time=to_time(at(entry, "creation_timestamp") or at(media, 0, "creation_timestamp")),
        position=next(filter(None, positions), None),
        left_out=left_out,
    )


def _old_posts(export: Export) -> list[ExportedPost]:
    """Each photo is an entry, and those of one post share their time and caption."""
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
    """One outside `folder` is missing: a lone posts_1.json may lie among the user's other files."""
    stills = (path for path in paths if path and not path.lower().endswith(VIDEO_AND_AUDIO))
    return [path if path.startswith(f"{folder}/") else "" for path in stills]


def _repaired(text: str) -> str:
    """Instagram escapes each byte of UTF-8 as if it were a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode("utf-8")
    return text
