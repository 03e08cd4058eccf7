"""Mastodon's archive: an ActivityPub outbox."""

import html
import re

from placekind.errors import PlacekindError
from placekind.tables.archives import DOWNLOAD_AGAIN, Export, Json, LeftOut, Post

FOLDERS = ("",)
SIGNS = {r"(outbox|actor)\.json": rb'w3\.org\\?/ns\\?/activitystreams|"orderedItems"'}
PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}
AUDIENCES = ("to", "cc", "object.to", "object.cc")
MEDIA = "media_attachments/"
# Only breaks and blocks add space, as links span several tags. A server escapes every other "<".
TAGS = {r"<br\b[^<>]*>": "\n", r"</(p|li|blockquote|pre|h\d)>": "\n\n", r"</?[a-z][^<>]*>": ""}


def read(export: Export) -> list[Post]:
    if not export.files(r"outbox\.json"):
        raise PlacekindError(f"{export.root} has no outbox.json. {DOWNLOAD_AGAIN}")
    [(file, outbox)], posts = export.documents(r"outbox\.json"), []
    for activity in export.entries(file, outbox.get("orderedItems")):
        if activity.get("type") == "Announce":  # It has only the address of what was boosted.
            time = activity.time("published")
            posts.append(Post(activity.text("id"), time=time, left_out=LeftOut.REPOST))
        elif activity.get("type") == "Create" and isinstance(activity.get("object"), dict):
            posts.append(_post(export, activity))
        else:
            export.unread[LeftOut.UNREADABLE] += 1
    return posts


def _post(export: Export, activity: Json) -> Post:
    note = Json(activity.get("object"))
    content = note.text("content")
    for tag, space in TAGS.items():
        content = re.sub(tag, space, content, flags=re.IGNORECASE)
    photos = [f for f in note.each("attachment.*") if f.text("mediaType").startswith("image/")]
    return Post(
        id=note.text("id"),
        text=f"{note.text('summary')}\n\n{html.unescape(content)}".strip(),
        photos=[_file(export, photo.text("url")) for photo in photos],
        tags=[tag.text("name") for tag in note.each("tag.*") if tag.get("type") == "Hashtag"],
        time=note.time("published"),
        descriptions=[photo.text("name") for photo in photos],
        left_out=_restriction(activity),
    )


def _restriction(activity: Json) -> LeftOut | None:
    """Say why a post is not public, if so. An unlisted one has the public in `cc`, and is kept."""
    readers = {reader for key in AUDIENCES for reader in activity.texts(f"{key}.*", key)}
    if readers & PUBLIC:
        return None
    return LeftOut.PRIVATE if any(r.endswith("/followers") for r in readers) else LeftOut.DIRECT


def _file(export: Export, url: str) -> str:
    """Find a photo's file. Its address may start with a prefix that the archive's folders lack."""
    return export.first(url[url.index(MEDIA) :], url.lstrip("/")) if MEDIA in url else ""
