"""Mastodon's archive: an ActivityPub outbox."""

import re
from html.parser import HTMLParser
from typing import Any

from placekind.tables.archives import Export, ExportedPost, LeftOut, at, list_at, text_at, to_time

FOLDERS = ("",)
SIGNS = {r"(outbox|actor)\.json": rb'w3\.org\\?/ns\\?/activitystreams|"orderedItems"'}
PUBLIC = {"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"}
MEDIA = "media_attachments/"


def read(export: Export) -> list[ExportedPost]:
    if not export.has("outbox.json"):
        raise export.damaged("", "has no outbox.json")
    [(name, outbox)] = export.documents(r"outbox\.json")
    posts = []
    for activity in export.entries(name, at(outbox, "orderedItems")):
        note = activity.get("object")
        if activity.get("type") == "Announce":  # It has only the address of what was boosted.
            id_, time = text_at(activity, "id"), to_time(activity.get("published"))
            posts.append(ExportedPost(id_, "", time=time, left_out=LeftOut.REPOST))
        elif activity.get("type") == "Create" and isinstance(note, dict):
            posts.append(_post(export, activity, note))
        else:
            export.unread[LeftOut.UNREADABLE] += 1
    return posts


def _post(export: Export, activity: Any, note: Any) -> ExportedPost:
    attached = list_at(note, "attachment")
    photos = [file for file in attached if text_at(file, "mediaType").startswith("image/")]
    warning, content = text_at(note, "summary"), _plain(text_at(note, "content"))
    return ExportedPost(
        id=text_at(note, "id"),
        text=f"{warning}\n\n{content}".strip(),
        photos=[_file(export, text_at(photo, "url")) for photo in photos],
        tags=[text_at(tag, "name") for tag in list_at(note, "tag") if at(tag, "type") == "Hashtag"],
        time=to_time(at(note, "published")),
        descriptions=[text_at(photo, "name") for photo in photos],
        left_out=_restriction(activity, note),
    )


def _restriction(*objects: Any) -> LeftOut | None:
    """Say why a post is not public, if so. An unlisted one has the public in `cc`, and is kept."""
    audiences = (list_at(item, key) or [at(item, key)] for item in objects for key in ("to", "cc"))
    readers = {reader for audience in audiences for reader in audience if type(reader) is str}
    if readers & PUBLIC:
        return None
    return LeftOut.PRIVATE if any(r.endswith("/followers") for r in readers) else LeftOut.DIRECT


def _file(export: Export, url: str) -> str:
    """Find a photo's file. Its address may start with a prefix that the archive's folders lack."""
    return export.first(url[url.index(MEDIA) :], url.lstrip("/")) if MEDIA in url else ""


class _Text(HTMLParser):
    """A collector of HTML's text. Only breaks and blocks add space, as links span several tags."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        self.pieces.append(data)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "br":
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if re.fullmatch(r"p|li|blockquote|pre|h\d", tag):
            self.pieces.append("\n\n")


def _plain(content: str) -> str:
    parser = _Text()
    parser.feed(content.replace("<![", "&lt;!["))  # The parser raises on an unknown section.
    parser.close()
    return "".join(parser.pieces)
