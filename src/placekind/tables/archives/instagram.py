"""Instagram's download, in JSON."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.archives import Export, Json, LeftOut, Post, to_position
from placekind.tables.archives.members import VIDEO_AND_AUDIO, children
from placekind.tables.limits import MAX_DEPTH

ACTIVITY = "your_instagram_activity"
POSTS = r"posts(_\d+)?"
FOLDERS = (f"{ACTIVITY}/media", f"{ACTIVITY}/content", "content", "")
SIGNS = {
    rf"({POSTS}|reels|stories)\.json": rb'"(media|ig_stories)"\s*:\s*\[[\s\S]*"uri"',
    r"media\.json": rb'\{\s*"(photos|videos|stories|profile|direct)"\s*:[\s\S]*"taken_at"',
    rf"posts_\d+\.html|{ACTIVITY}": b"",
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
EXIF = [f"*.media_metadata.{kind}_metadata.exif_data.*" for kind in ("photo", "video")]


def read(export: Export) -> list[Post]:
    posts = [*_posts(export), *_old_posts(export)]
    if not posts and export.files(r".*\.html"):
        raise PlacekindError(
            f"{export.root} is an Instagram download in HTML. "
            "Download your information again, with the format set to JSON."
        )
    if children(export.root / "media/posts") and not export.files(rf"{POSTS}\.json"):
        log.warning(f"{export.root} has photos in media/posts, but no file of their posts.")
    for inbox in (export.root / ACTIVITY / "messages/inbox", export.root / "messages/inbox"):
        threads = (export.files(r".*\.json", inbox / thread) for thread in children(inbox))
        export.count_messages([file for files in threads for file in files], "sender_name")
    return posts


def _posts(export: Export) -> list[Post]:
    """Read each post once. One that any file lists as private or deleted is left out."""
    posts: dict[object, Post] = {}
    for stem, left_out in FILES.items():
        for file, document in export.documents(rf"({stem})\.json"):
            if isinstance(listed := document.value, dict):  # A bare post, or a list under one key.
                is_post = "media" in listed or "label_values" in listed
                listed = [listed] if is_post else next(iter(listed.values()), [])
            for post in map(_post, export.entries(file, listed)):
                first = posts.setdefault(post.id or len(posts), post)
                first.text, first.left_out = first.text or post.text, first.left_out or left_out
                first.position = first.position or post.position
    return list(posts.values())


def _media(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield each photo and video. Since 2026 they lie within `label_values`, at several depths."""
    if isinstance(value, dict) and value.get("uri"):
        yield value
    elif isinstance(value, dict | list) and depth < MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _media(inner, depth + 1)


def _post(entry: Json) -> Post:
    media = Json([*_media(entry.value)])
    labelled = {pair.text("label"): pair.text("value") for pair in entry.each("label_values.*")}
    exifs = (exif for path in EXIF for exif in media.each(path))
    positions = (to_position(exif.get("longitude"), exif.get("latitude")) for exif in exifs)
    # A file may have no extension.
    stills = [m.text("uri") for m in media.each("*") if not m.get("media_metadata.video_metadata")]
    return Post(
        id=PurePosixPath(media.text("*.uri")).stem,
        text=_repaired(labelled.get("Caption") or entry.text("title") or media.text("*.title")),
        photos=_photos([*dict.fromkeys(stills)], "media"),
        time=entry.time("creation_timestamp", "timestamp") or media.time("*.creation_timestamp"),
        position=next(filter(None, positions), None),
    )


def _old_posts(export: Export) -> list[Post]:
    """Read media.json, where each photo is an entry. Those of one post share time and caption."""
    posts: dict[tuple[object, ...], Post] = {}
    for file, document in export.documents(r"media\.json"):
        for key, left_out in OLD_LISTS.items():
            for entry in export.entries(file, document.get(key) or []):
                path, time = entry.text("path"), entry.time("taken_at")
                text, place = _repaired(entry.text("caption")), _repaired(entry.text("location"))
                post = Post(PurePosixPath(path).stem, text, time=time, place=place)
                post = posts.setdefault((left_out, time or path, text), post)
                post.photos, post.left_out = post.photos + _photos([path], key), left_out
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
