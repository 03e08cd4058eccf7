import copy
import gzip
import io
import json
import logging
import stat
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from PIL import Image
from tiny_models import COLOURS

from placekind import PlacekindError, read_posts
from placekind.encoders import photos
from placekind.encoders.photos import PhotoError, read_photo
from placekind.posts.text import tagged_places
from placekind.progress import log
from placekind.tables.archives import members
from placekind.tables.files import read_table, write_table
from placekind.tables.rows import Source

PUBLIC = "https://www.w3.org/ns/activitystreams#Public"
NOON, NOON_SECONDS = "2024-03-05T12:00:00+00:00", 1709640000


@pytest.fixture
def said(monkeypatch):
    messages, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    return messages


def pack(path, files):
    """As a zip, a tar or a folder, by the name."""
    files = {name: as_bytes(name, content) for name, content in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif path.suffix in (".gz", ".tar"):
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, data in files.items():
                info = tarfile.TarInfo("./" + name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def as_bytes(name, content):
    if isinstance(content, bytes):
        return content
    return (
        ("window.YTD.x.part0 = " if name.endswith(".js") else "") + json.dumps(content)
    ).encode()


def rows(path, **options):
    return read_table(path, **options).to_pylist()


def photos_of(path):
    return [[read_photo(photo) for photo in own] for own in read_posts(path)["image"].to_list()]


def tweet(number, text, *files, **others):
    media = [
        {
            "type": "photo" if file.endswith(".jpg") else "video",
            "url": "https://t.co/pic",
            "media_url_https": f"https://pbs.example/media/{file}",
        }
        for file in files
    ]
    own = {
        "id_str": str(number),
        "full_text": text,
        "created_at": f"Tue Mar 05 12:{number - 1:02}:00 +0000 2024",
        "entities": {"media": media[:1]},
        "extended_entities": {"media": media},
    }
    return {"tweet": own | others}


def box(west, south, east, north):
    corners = [[west, south], [east, south], [east, north], [west, north]]
    return {"coordinates": [[[str(lon), str(lat)] for lon, lat in corners]]}


def x_archive():
    entities = {
        "hashtags": [{"text": "tea"}],
        "urls": [{"url": "https://t.co/menu", "expanded_url": "https://tea.example/?a=1&copy=2"}],
    }
    text = "Tea &amp; cake #tea https://t.co/menu https://t.co/pic"
    first = tweet(1, text, "a.jpg", "b.jpg", "c.mp4", entities=entities)
    first["tweet"]["coordinates"] = {"coordinates": ["24.94", "60.17"]}
    first["tweet"]["extended_entities"]["media"][0]["ext_alt_text"] = "A teapot"
    versions = {"editTweetIds": ["3", "4"]}
    return {
        "data/manifest.js": {"dataTypes": {"tweets": {"files": [{"fileName": "data/tweets.js"}]}}},
        "data/tweets.js": [
            tweet(4, "Mended", edit_info={"edit": {"editControlInitial": versions}}),
            tweet(2, "RT @heron: not mine", "theirs.jpg", retweeted=False),
            tweet(3, "Mneded", edit_info={"initial": versions}),
            tweet(5, "For my circle"),
        ],
        "data/tweets-part1.js": [first],
        "data/twitter-circle-tweet.js": [tweet(5, "For my circle")],
        "data/deleted-tweets.js": [tweet(6, "Regretted")],
        "data/tweet-headers.js": [{"tweet": {"tweet_id": "1"}}],
        "data/direct-messages.js": [{"messages": [{"messageCreate": {"text": "Secret"}}] * 2}],
        "data/tweets_media/1-a.jpg": b"first",
        "data/tweets_media/1-b.jpg": b"second",
    }


def medium(name, **others):
    return {"uri": f"media/posts/202403/{name}", "creation_timestamp": NOON_SECONDS} | others


def instagram_download(folder="your_instagram_activity/media"):
    exif = [{"iso": 100}, {"latitude": 0, "longitude": 0}, {"latitude": 60, "longitude": 24.5}]
    located = {"photo_metadata": {"exif_data": exif}}
    film = medium("film", media_metadata={"video_metadata": {"exif_data": []}})
    return {
        f"{folder}/posts_1.json": [
            {
                "title": "Café ☕".encode().decode("latin-1"),
                "media": [medium("a.jpg"), medium("b", media_metadata=located), film],
            }
        ],
        f"{folder}/posts_10.json": {"media": [medium("c.mp4", title="Déjà right")]},
        f"{folder}/posts_2.json": [{"media": [medium("d.mp4", title="")]}],
        f"{folder}/reels.json": {"ig_reels_media": [{"media": [medium("e.mp4", title="Reel")]}]},
        f"{folder}/stories.json": {"ig_stories": [medium("f.jpg", title="Story")]},
        f"{folder}/archived_posts.json": {"ig_archived_post_media": [{"media": [medium("g.jpg")]}]},
        "your_instagram_activity/messages/inbox/wren_1/message_1.json": [{"sender_name": "Wren"}],
        "media/posts/202403/a.jpg": b"first",
        "media/posts/202403/b": b"second",
    }


def toot(content, to=(PUBLIC,), cc=(), **others):
    note = {"id": "https://m.example/1", "content": content, "published": "2024-03-05T12:00:00Z"}
    return {"type": "Create", "object": note | {"to": list(to), "cc": list(cc)} | others}


def attachment(url, kind="image/png", name=None):
    return {"type": "Document", "mediaType": kind, "url": url, "name": name}


def mastodon_archive():
    followers = "https://m.example/users/wren/followers"
    first = toot(
        '<p>Hi <a href="x">@<span>heron</span></a> &amp; all<br />Two</p><p>#<span>tea</span></p>',
        summary="Food",
        tag=[{"type": "Mention", "name": "@heron"}, {"type": "Hashtag", "name": "#tea"}],
        attachment=[
            attachment("/server/media_attachments/files/1/a.png", name="A teapot"),
            attachment("media_attachments/files/2/b.png"),
            attachment("/media_attachments/files/3/c.mp4", "video/mp4"),
        ],
    )
    activities = [
        first,
        toot("<p>Unlisted poll <![odd</p>", [followers], [PUBLIC], oneOf=[{"name": "Yes"}]),
        toot("<p>Followers</p>", [followers]),
        toot("<p>Secret</p>", ["https://m.example/users/heron"]),
        {"type": "Announce", "object": "https://m.example/2", "to": [PUBLIC]},
    ]
    return {
        "media_attachments/files/1/a.png": b"first",
        "media_attachments/files/2/b.png": b"second",
        "outbox.json": {"orderedItems": activities},
    }


def captured():
    def picture(url, **others):
        return {"image_versions2": {"candidates": [{"url": url}]}} | others

    full = {
        "caption": {"text": "One\u2028line"},
        "taken_at": NOON_SECONDS,
        "location": {"name": "Heron Cafe", "lat": 60.1, "lng": 24.9, "pk": 7},
        "carousel_media": [
            picture("https://cdn.example/a.jpg?x=1,2", accessibility_caption="May be a cup"),
            picture("/home/wren/private.jpg"),
        ],
    }
    older = {
        "edge_media_to_caption": {"edges": [{"node": {"text": "Older"}}]},
        "taken_at_timestamp": NOON_SECONDS,
        "display_url": "https://cdn.example/b.jpg",
        "location": {"name": "Somewhere"},
    }
    note = {"note_tweet_results": {"result": {"text": "Cut no more"}}}
    protected = {"user_results": {"result": {"privacy": {"protected": True}}}}
    items = [
        ("instagram.com", 1, {"caption": None, "location": None}),
        ("instagram.com", 1, full),
        ("instagram.com", 2, older),
        ("instagram.com", 3, {"user": {"is_private": True}}),
        ("instagram.com", 4, {"product_type": "ad"}),
        ("twitter.com", 5, {"legacy": tweet(1, "Cut…")["tweet"], "note_tweet": note}),
        ("twitter.com", 6, {"legacy": tweet(1, "RT @heron: hi")["tweet"]}),
        ("twitter.com", 7, {"legacy": tweet(1, "Locked")["tweet"], "core": protected}),
    ]
    return [
        {"id": row, "item_id": str(number), "source_platform": platform, "data": data}
        for row, (platform, number, data) in enumerate(items)
    ]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


EXPORTS = {
    "data/tweets.js": x_archive,
    "your_instagram_activity/media/posts_1.json": instagram_download,
    "outbox.json": mastodon_archive,
}


@pytest.mark.parametrize("main", EXPORTS)
@pytest.mark.parametrize("form", ["my export.zip", "a.tar.gz", "a.tar", "folder", "wrapped.zip"])
def test_every_form_gives_the_same_posts_and_photos(tmp_path, main, form):
    files = EXPORTS[main]()
    main_file = pack(tmp_path / "plain", files) / main
    if form == "wrapped.zip":
        files = {f"top/{name}": content for name, content in files.items()}
        files |= {f"__MACOSX/{name}": b"litter" for name in files} | {".DS_Store": b""}
    path = pack(tmp_path / form, files)
    assert read_table(path).drop("image") == read_table(main_file).drop("image")
    assert photos_of(path)[0] == photos_of(main_file)[0] == [b"first", b"second"]
    assert rows(path)[0]["image"][0].startswith(form + "/")
    chunks = Source(path).chunks(1).tables
    assert [row for chunk in chunks for row in chunk.to_pylist()] == rows(path)


def test_an_unpacked_export_may_hold_its_zip_and_be_given_by_an_inner_folder(tmp_path):
    folder = pack(tmp_path / "i", instagram_download())
    pack(folder / "download.zip", instagram_download())
    for path in (folder, folder / "your_instagram_activity"):
        assert photos_of(path)[0] == [b"first", b"second"]


def test_x(tmp_path, said):
    first, second = rows(pack(tmp_path / "x.zip", x_archive()))
    assert first == {
        "id": "1",
        "text": "Tea & cake #tea https://tea.example/?a=1&copy=2",
        "image": ["x.zip/data/tweets_media/1-a.jpg", "x.zip/data/tweets_media/1-b.jpg"],
        "tags": "tea",
        "time": NOON,
        "place": None,
        "lon": 24.94,
        "lat": 60.17,
        "photo_description": "A teapot",
    }
    assert second["text"] == "Mended"
    [message] = said
    assert message.endswith(
        "Left out: 1 repost, 2 direct messages, 1 private post, 1 superseded edit, 1 deleted post. "
        "`open_table(layer='all')` includes them, but for the direct messages."
    )


def test_layer_all_includes_what_is_left_out_but_not_the_messages_of_x(tmp_path):
    path = pack(tmp_path / "x.zip", x_archive())
    reasons = [None, "repost", "superseded edit", None, "private post", "deleted post"]
    assert [row["left_out_as"] for row in rows(path, layer="all")] == reasons
    with pytest.raises(PlacekindError, match="has no layer 'al'"):
        read_table(path, layer="al")


def test_x_positions_and_places(tmp_path):
    city = {"name": "Helsinki", "place_type": "city", "bounding_box": box(24.8, 60.1, 25.2, 60.3)}
    cafe = {"name": "Heron Cafe", "place_type": "poi", "bounding_box": box(24.9, 60.2, 24.9, 60.2)}
    tweets = [
        tweet(1, "", place=city),
        tweet(2, "", place=cafe),
        tweet(3, "", geo={"coordinates": ["60.2", "24.9"]}),
        tweet(4, "", coordinates={"coordinates": ["60.2", "24.9"]}, place=city),
        tweet(5, "", coordinates={"coordinates": ["35.7", "139.7"]}),
        tweet(6, "", coordinates={"coordinates": ["0.0", "0.0"]}),
    ]
    found = rows(pack(tmp_path / "x", {"data/tweets.js": tweets}))
    assert [(row["place"], row["lon"], row["lat"]) for row in found] == [
        (None, None, None),
        ("Heron Cafe", 24.9, 60.2),
        (None, 24.9, 60.2),
        (None, 24.9, 60.2),
        (None, 139.7, 35.7),
        (None, None, None),
    ]


def test_long_tweets_get_their_own_whole_text(tmp_path):
    def note(text):
        return {"noteTweet": {"createdAt": "2024-03-05T11:59:59.000Z", "core": {"text": text}}}

    files = {
        "data/tweets.js": [tweet(1, "@heron A &amp; B… https://t.co/x"), tweet(2, "A &amp; B")],
        "data/note-tweet.js": [note("Another of the thread"), note("A & B, and C")],
    }
    assert [row["text"] for row in rows(pack(tmp_path / "x", files))] == ["A & B, and C", "A & B"]


def test_an_early_x_archive(tmp_path):
    files = {"tweet.js": [tweet(1, "Old", "a.jpg")["tweet"]], "tweet_media/1-a.jpg": b"old"}
    assert photos_of(pack(tmp_path / "x.zip", files)) == [[b"old"]]


@pytest.mark.parametrize("given", ["x.zip", "x", "x/tweets.csv", "x/data/js/tweets/2024_03.js"])
def test_an_x_archive_from_before_2019(tmp_path, said, given):
    time = "2024-03-05 12:00:00 +0000"
    tweets = [
        {"id_str": "1", "text": "Fish &amp; chips", "created_at": time, "geo": {}},
        {"id_str": "2", "text": "Theirs", "created_at": time, "retweeted_status": {"id_str": "9"}},
    ]
    header = '"tweet_id","timestamp","source","text","retweeted_status_id","expanded_urls"'
    table = f"{header}\n1,{time},web,Fish &amp; chips,,\n2,{time},web,Theirs,9,\n"
    files = {
        "data/js/tweets/2024_03.js": f"Grailbird.data.t = \n{json.dumps(tweets)}".encode(),
        "tweets.csv": table.encode(),
    }
    pack(tmp_path / "x.zip", files)
    pack(tmp_path / "x", files)
    found = rows(tmp_path / given)
    assert [(r["id"], r["text"], r["time"]) for r in found] == [("1", "Fish & chips", NOON)]
    assert "Left out: 1 repost." in said[0]
    (tmp_path / "x/tweets.csv").write_text(table.replace(header, f"{header},category"))
    assert "category" in read_table(tmp_path / "x/tweets.csv").column_names


def test_missing_parts_and_photos_are_reported(tmp_path, said):
    files = x_archive()
    del files["data/tweets.js"], files["data/tweets_media/1-b.jpg"]
    [[_, absent]] = read_posts(pack(tmp_path / "x.zip", files))["image"].to_list()
    assert "lacks tweets.js" in said[0]
    assert "lacks 1 of its posts' photos" in said[-1]
    with pytest.raises(PhotoError, match="no such file"):
        read_photo(absent)


@pytest.mark.parametrize(
    "folder", ["content", "your_instagram_activity/content", "your_instagram_activity/media"]
)
def test_instagram(tmp_path, said, folder):
    path = pack(tmp_path / "i.zip", instagram_download(folder))
    found = rows(path)
    assert [row["text"] for row in found] == ["Café ☕", "", "Déjà right", "Reel"]
    assert (found[0]["lon"], found[0]["lat"], found[0]["time"]) == (24.5, 60.0, NOON)
    assert "1 direct message, 1 private post, 1 story." in said[0]
    assert photos_of(path) == [[b"first", b"second"], [], [], []]


def test_instagram_since_2026(tmp_path, said):
    def entry(caption, *names, label="Caption"):
        located = {"photo_metadata": {"exif_data": [{"latitude": 60, "longitude": 24.5}]}}
        first, *more = (medium(name, title=caption, media_metadata=located) for name in names)
        values = [
            {"label": label, "value": caption},
            {"label": "Media", "media": [first]},
            {"dict": [{"dict": [{"label": "Media", "media": [m]}]} for m in [first, *more]]},
        ]
        return {"timestamp": NOON_SECONDS, "media": [], "label_values": values}

    folder = "your_instagram_activity/media"
    posts = [entry("Tea", "a.jpg", "b.jpg"), entry("Tee", "c.mp4", label="Bildunterschrift")]
    files = {
        f"{folder}/posts.json": [*posts, entry("Hidden", "d.jpg")],
        f"{folder}/posts_1.json": [{"media": [medium("c.mp4", title="Tee")]}],
        f"{folder}/reels.json": entry("Reel", "e.mp4"),
        f"{folder}/archived_posts.json": [entry("Hidden", "d.jpg")],
        "media/posts/202403/a.jpg": b"a",
        "media/posts/202403/b.jpg": b"b",
    }
    path = pack(tmp_path / "i.zip", files)
    expected = [(text, NOON, 24.5) for text in ("Tea", "Tee", "Reel")]
    assert [(row["text"], row["time"], row["lon"]) for row in rows(path)] == expected
    assert photos_of(path) == [[b"a", b"b"], [], []]
    del files[f"{folder}/posts.json"], files[f"{folder}/posts_1.json"]
    rows(pack(tmp_path / "renamed.zip", files))
    assert "no file of their posts" in said[-2]


def test_an_early_instagram_download(tmp_path, said):
    post = {"caption": "Tea", "taken_at": NOON, "location": "Heron Cafe"}
    listed = {
        "photos": [post | {"path": "photos/a.jpg"}, post | {"path": "photos/b.jpg"}],
        "direct": [{"taken_at": NOON, "path": "direct/c.jpg"}],
    }
    path = pack(tmp_path / "i", {"media.json": listed, "photos/a.jpg": b"a", "photos/b.jpg": b"b"})
    assert [(r["text"], r["place"], r["time"]) for r in rows(path)] == [("Tea", "Heron Cafe", NOON)]
    assert photos_of(path) == [[b"a", b"b"]]
    assert "1 direct message." in said[0]


def test_mastodon(tmp_path, said):
    path = pack(tmp_path / "m.tar.gz", mastodon_archive())
    first, second = rows(path)
    assert first["text"] == "Food\n\nHi @heron & all\nTwo\n\n#tea"
    assert (first["tags"], first["time"], first["photo_description"]) == ("tea", NOON, "A teapot")
    assert second["text"] == "Unlisted poll <![odd"
    assert said[0].endswith(
        "1 repost, 1 direct message, 1 private post. `open_table(layer='all')` includes them."
    )
    assert [row["text"] for row in rows(path, layer="all")][2:] == ["Followers", "Secret", ""]


@pytest.mark.parametrize("form", ["z.ndjson", "z.ndjson.gz", "z.zip", "4cat.ndjson"])
def test_zeeschuimer(tmp_path, said, form):
    records, path = captured(), tmp_path / form
    if form == "4cat.ndjson":
        records = [record.pop("data") | {"__import_meta": record} for record in records]
    data = b'{"cut off\n' + lines(records)
    if form == "z.zip":
        pack(path, {"z.ndjson": data})
    else:
        path.write_bytes(gzip.compress(data) if form.endswith(".gz") else data)
    found = rows(path)
    assert found[0] == {
        "id": "1",
        "text": "One\u2028line",
        "image": ["https://cdn.example/a.jpg?x=1,2"],
        "tags": None,
        "time": NOON,
        "place": "Heron Cafe",
        "lon": 24.9,
        "lat": 60.1,
        "photo_description": "May be a cup",
    }
    assert [(row["text"], row["time"]) for row in found[1:]] == [
        ("Older", NOON),
        ("Cut no more", NOON),
    ]
    assert "line 1: not a post" in said[0]
    assert "1 repost, 2 private posts, 1 advert, 1 duplicate." in said[1]
    assert next(Source(path).chunks(10).tables).to_pylist() == found


def capture(path, platform, *items, item_id=None):
    records = ({"item_id": item_id, "source_platform": platform, "data": item} for item in items)
    path.write_bytes(lines(records))
    return path


def test_ids_that_javascript_rounded_are_not_used(tmp_path):
    ids = ["2028400000000100037", "2028400000000100041"]
    first, second = ({"legacy": {"id_str": id_, "full_text": "Hi"}} for id_ in ids)
    items = first | {"rest_id": ids[0]}, {"tweet": second}
    path = capture(tmp_path / "x.ndjson", "twitter.com", *items, item_id=2028400000000100000)
    assert [row["id"] for row in rows(path)] == ids


def test_captures_of_other_platforms(tmp_path):
    video = {"id": "7", "desc": "Leg day", "createTime": str(NOON_SECONDS), "poi": {"name": "Gym"}}
    [row] = rows(capture(tmp_path / "t.ndjson", "tiktok.com", video, {"id": "8", "isAd": True}))
    assert (row["id"], row["text"], row["time"], row["place"]) == ("7", "Leg day", NOON, "Gym")
    item = {"author": "A B", "note": {"words": "Leg day at the gym"}}
    with pytest.raises(PlacekindError, match=r"most words is 'data\.note\.words'"):
        read_posts(capture(tmp_path / "o.ndjson", "other.example", item))


TOWNS = ["Park City, Utah", "Falls Church, VA", "Bad Ems, Deutschland", "Bath, England, UK"]
VENUES = ["Museum of Art, Boston", "Playa del Postiguet, Alicante", "Joe's Gym, PA", "Heron Cafe"]


def test_a_tagged_town_says_nothing_of_the_kind_of_place(tmp_path):
    names = TOWNS + VENUES
    items = ({"location": {"name": name, "lat": 60.17, "lng": 24.94}} for name in names)
    table = {"body": "Hi", "location_name": names, "location_latlong": "60.17,24.94"}
    pl.DataFrame(table).write_csv(tmp_path / "4cat.csv", separator=";")
    for path in (capture(tmp_path / "i.ndjson", "instagram.com", *items), tmp_path / "4cat.csv"):
        posts = read_posts(path)
        assert tagged_places(posts).to_list() == [""] * len(TOWNS) + VENUES
        assert posts["lon", "lat"].rows() == [(None, None)] * 4 + [(24.94, 60.17)] * 4
    assert tagged_places(read_posts({"text": ["So happy @ Park City, Utah"]}))[0] == ""


def test_tables_that_resemble_exports_stay_tables(tmp_path):
    plain = [{"text": "Tea", "source_platform": "instagram.com", "taken_at": 1}]
    files = dict.fromkeys(["posts_1.json", "media.json", "outbox.json"], plain)
    for name in pack(tmp_path, files | {"a.ndjson": lines(plain)}).iterdir():
        assert rows(name) == plain
    assert rows(pack(tmp_path / "a.zip", {"posts_1.json": plain})) == plain
    labelled = lines(record | {"category": "cafe"} for record in captured())
    pack(tmp_path, {"z.ndjson": lines(captured()), "labelled.ndjson": labelled})
    assert "category" in read_table(tmp_path / "labelled.ndjson").column_names
    assert read_posts(tmp_path / "z.ndjson", {"text": "data.caption.text"}).height == 8


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_a_written_table_still_finds_its_photos(tmp_path, suffix):
    write_table(read_table(pack(tmp_path / "x 1.zip", x_archive())), tmp_path / f"out{suffix}")
    assert photos_of(tmp_path / f"out{suffix}") == [[b"first", b"second"], []]


def test_an_archive_may_have_separators_in_its_name(tmp_path):
    path = pack(tmp_path / "posts, 2024; all.zip", x_archive())
    assert photos_of(path) == [[b"first", b"second"], []]


@pytest.mark.parametrize("form", ["i", "i.zip", "i/content/posts_1.json"])
def test_no_path_leads_outside_the_export(tmp_path, said, form):
    (secret := tmp_path / "secret.jpg").write_bytes(b"secret")
    uris = ["media/a.jpg", "media/../../secret.jpg", str(secret), "media/..\\..\\secret.jpg"]
    uris += [f"media/a;{secret}", "media/a,secret.jpg", "media/link.jpg", "beside.jpg", "media/\0"]
    posts = [{"media": [{"uri": uri} for uri in uris]}]
    files = {"content/posts_1.json": posts, "media/a.jpg": b"own", "beside.jpg": b"secret"}
    (pack(tmp_path / "i", files) / "media/link.jpg").symlink_to(secret)
    with zipfile.ZipFile(pack(tmp_path / "i.zip", files), "a") as archive:
        link = zipfile.ZipInfo("media/link.jpg")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, str(secret))
        archive.writestr("../escaped.jpg", b"")
    own, *others = read_posts(tmp_path / form)["image"][0]
    assert read_photo(own) == b"own"
    for other in others:
        with pytest.raises(PhotoError, match="no such file"):
            read_photo(other)
    assert "lacks 8 of its posts' photos" in said[0]
    assert not list(tmp_path.parent.glob("escaped*"))


def test_links_in_a_tar_are_not_followed(tmp_path):
    with tarfile.open(pack(tmp_path / "a.tar", {"a.jpg": b"a"}), "a") as archive:
        link = tarfile.TarInfo("link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, "a.jpg"
        archive.addfile(link)
    with pytest.raises(PhotoError, match="no such file"):
        read_photo(str(tmp_path / "a.tar/link.jpg"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"your_instagram_activity/media/posts_1.html": b"<html>"}, "format set to JSON"),
        ({"your_instagram_activity/likes/a.html": b"", "start_here.html": b""}, "set to JSON"),
        ({"your_instagram_activity/likes/a.json": []}, "has no posts"),
        ({"data/tweets.js": b'window.YTD.tweets.part0 = [{"tw'}, "tweets.js is not valid JSON"),
        ({"data/tweets.js": {}}, "holds no list of posts"),
        ({"data/tweets.js": b"x = " + b"[" * 100_000}, "nested over"),
        ({"data/manifest.js": b"window.__THAR_CONFIG = {}"}, "has no tweets.js"),
        ({"data/tweets.js": [tweet(1, "RT @heron: hi")]}, "no posts.*1 repost. --layer all"),
        ({"actor.json": {"@context": PUBLIC}}, "has no outbox.json"),
        ({"media/posts/a.jpg": b""}, "came in several zips"),
        ({"a/data/tweets.js": [], "b/data/tweets.js": []}, "2 exports: a, b"),
    ],
)
def test_a_broken_export_is_explained(tmp_path, files, message):
    with pytest.raises(PlacekindError, match=message):
        read_table(pack(tmp_path / "a.zip", files))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_download_that_was_cut_off(tmp_path, name):
    path = pack(tmp_path / name, mastodon_archive())
    [photo, _] = read_posts(path)["image"][0]
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(PlacekindError, match="damaged or incomplete"):
        read_table(path)
    with pytest.raises(PhotoError, match="archive that cannot be read"):
        read_photo(photo)


@pytest.mark.parametrize("rest", [b"", b"./b.jpg", b"not a header" * 200])
def test_a_tar_that_breaks_off_between_two_files(tmp_path, rest):
    path = pack(tmp_path / "a.tar", {"data/tweets.js": [tweet(1, "Hi")], "b.jpg": b"b"})
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"./b.jpg")] + rest)
    with pytest.raises(PlacekindError, match="damaged or incomplete"):
        read_table(path)


def test_a_zip_with_a_password(tmp_path):
    data = bytearray(pack(tmp_path / "a.zip", {"data/tweets.js": []}).read_bytes())
    data[data.index(b"PK\1\2") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(PlacekindError, match="password"):
        read_table(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_MEMBERS", 1, "over 1 files"),
        ("MAX_JSON_BYTES", 10**5, "of JSON to read"),
        ("MIN_BOMB_BYTES", 10**5, "500 times its size"),
    ],
)
def test_limits(tmp_path, monkeypatch, name, limit, value, message):
    monkeypatch.setattr(members, limit, value)
    path = pack(tmp_path / name, {"data/tweets.js": b" " * 10**6, "a.txt": b""})
    with pytest.raises(PlacekindError, match=message):
        read_table(path)


def test_large_videos_do_not_count_and_large_photos_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "MAX_JSON_BYTES", 10**5)
    monkeypatch.setattr(photos, "MAX_BYTES", len(b"first"))
    path = pack(tmp_path / "a.zip", x_archive() | {"data/tweets_media/1-c.mp4": bytes(10**6)})
    first, second = read_posts(path)["image"][0]
    assert read_photo(first) == b"first"
    with pytest.raises(PhotoError, match="larger than"):
        read_photo(second)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_threads_share_one_opening_of_an_archive(tmp_path, name):
    files = {f"{number}.jpg": b"%d" % number * 500 for number in range(300)}
    path, before = pack(tmp_path / name, files), members._opened.cache_info().misses
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(read_photo, (str(path / file) for file in files))] == [*files.values()]
    assert members._opened.cache_info().misses == before + 1


def with_one_value_replaced(value, odd):
    yield odd
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for inner in with_one_value_replaced(value[key], odd):
                changed = copy.copy(value)
                changed[key] = inner
                yield changed


@pytest.mark.parametrize("odd", [None, 10**30, "\ud83d", [[]], {"a": 1}])
def test_an_odd_value_anywhere_costs_no_other_post(tmp_path, odd):
    def varied(entries):
        return [changed for entry in entries for changed in with_one_value_replaced(entry, odd)]

    x, instagram, mastodon = x_archive(), instagram_download("content"), mastodon_archive()
    x["data/tweets.js"] += varied(x["data/tweets.js"] + x["data/tweets-part1.js"])
    instagram["content/posts_1.json"] += varied(instagram["content/posts_1.json"])
    mastodon["outbox.json"]["orderedItems"] += varied(mastodon["outbox.json"]["orderedItems"])
    capture = captured() + [
        r | {"data": {"pk": 1} | d}
        for r in captured()
        for d in varied([r["data"]])
        if isinstance(d, dict)
    ]
    capture = {"z.ndjson": "\n".join(map(json.dumps, capture)).encode()}
    for number, files in enumerate([x, instagram, mastodon, capture]):
        texts = read_table(pack(tmp_path / f"{number}.zip", files), layer="all")["text"].to_pylist()
        assert {"Mended", "Reel", "Followers", "Older"} & {*texts}


def test_annotate_uses_the_photos_in_a_zip(placekind, backbone, text_backbone, post_model):
    files = {"data/tweets.js": [tweet(n, "", "a.jpg") for n in (1, 2, 3)] + [tweet(4, "RT @a: b")]}
    for number, colour in enumerate(COLOURS.values(), start=1):
        Image.new("RGB", (30, 20), tuple(colour)).save(photo := io.BytesIO(), "JPEG")
        files[f"data/tweets_media/{number}-a.jpg"] = photo.getvalue()
    pack(Path("x.zip"), files)
    post_model.save("model")
    for options in (
        ["--model", "model"],
        ["--backbone", backbone, "--text-backbone", text_backbone],
    ):
        run = placekind("posts", "annotate", "x.zip", "-o", "out.csv", *options)
        assert run.code == 0, run.err
        assert "Left out: 1 repost." in run.err
        out = pl.read_csv("out.csv")
        assert out["photo_share"].to_list() == [1, 1, 1]
        if "--model" in options:
            assert out["predicted_category"].to_list() == list(COLOURS)
