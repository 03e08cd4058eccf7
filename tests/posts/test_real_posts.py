"""Short posts with no labels, read by the real sentence encoder. They were written by a model."""

import numpy as np
import polars as pl
import pytest

from placekind import PostClassifier, load, read_posts
from placekind.posts.text import split_hashtag, tagged_places


def classifier(categories=None, **options):
    """It would fail if it so much as looked for the photos' backbone."""
    return PostClassifier(categories=categories, backbone="/no/such/backbone", **options)


@pytest.fixture(scope="module")
def model():
    return classifier()


def test_plain_posts_are_right_and_accepted(model):
    posts = {
        "squats and deadlifts at the gym rn": "gym",
        "#beachday 🏖️🌊": "beach",
        "esperando mi vuelo en el aeropuerto ✈️": "transport",
        "在医院输液，护士很温柔": "hospital",
        "oat latte at this tiny coffee shop ☕": "cafe",
    }
    out = model.annotate([*posts])
    assert out["predicted_category"].to_list() == [*posts.values()]
    assert not (out["needs_review"] | out["cannot_tell"]).any()


def test_it_cannot_tell_from_no_clue_a_wish_a_memory_or_a_denial(model):
    posts = [
        "wish i was at the beach rn",
        "lmaooo no way",
        "not at the gym today",
        "echo de menos la playa",
        "",
    ]
    out = model.annotate(posts)
    assert (out["cannot_tell"] & out["needs_review"]).all()
    assert out["confidence"].max() < 0.3
    assert classifier(["beach", "home"], precision=0.3).annotate(posts)["needs_review"].all()


def test_a_photo_that_is_only_a_link_needs_no_backbone_and_its_description_counts(model):
    post = {
        "image": "https://example.invalid/a.jpg",
        "alt_text": "May be an image of a barbell in a gym",
    }
    assert model.predict(post) == ["gym"]


def test_own_categories_get_the_knowledge_of_their_scenes():
    own = classifier(["Essen & Trinken", "Unterwegs", "Laundromat", "Other"])
    posts = [
        "the waiter brought the wrong pasta",
        "my train is late again",
        "folding socks at the laundromat",
        "sermon and choir this morning",
    ]
    assert own.predict(posts).tolist() == own.categories


def test_a_tagged_place_counts_and_has_its_share(model, tmp_path):
    posts = [
        {"text": "love these two @ Joe's Diner"},
        {
            "text": "love these two",
            "location": {"name": "St Mary's Church", "lat": 53.8, "lng": -1.5},
        },
    ]
    model.save(tmp_path / "model")
    out = load(tmp_path / "model").annotate(posts)
    assert out["predicted_category"].to_list() == ["restaurant", "place of worship"]
    assert (out["place_share"] > 0.8).all()
    assert not out["cannot_tell"].any()


def test_a_geotag_counts_as_far_as_its_error_allows():
    names = ["Grand Hotel", "Town Museum", "The Red Lion", "Corner Cafe"]
    places = pl.DataFrame({"name": names, "lon": 0.003 * np.arange(4) + 1, "lat": 52.0})
    places = places.with_columns(category=pl.Series([None, None, "amenity=pub", "cafe"]))
    posts = pl.concat([places.select("lon", "lat"), pl.DataFrame({"lon": 5.0, "lat": 52.0})])
    posts = posts.with_columns(text=pl.lit("love these two"))
    categories = ["hotel", "museum", "bar", "cafe", "home"]
    near, far = (
        classifier(categories, places=places, gps_error=m).annotate(posts) for m in (10, 3_000)
    )
    assert near["predicted_category"][:4].to_list() == categories[:4]
    assert near["geotag_share"][:4].min() > 0.8
    assert near["geotag_share"][4] == 0
    assert near["cannot_tell"].to_list() == [False] * 4 + [True]
    assert far["cannot_tell"].all()


@pytest.mark.parametrize("is_telling", [True, False])
def test_the_time_counts_only_where_labels_show_that_it_does(is_telling, tiny_posts):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    hours = 13 + 9 * (labels if is_telling else rng.integers(2, size=400))
    posts = pl.DataFrame(
        {
            "text": "so good",
            "time": [
                f"2026-05-{5 + n % 2:02}T{hour}:{n % 60:02}:00+02:00"
                for n, hour in enumerate(hours)
            ],
            "category": np.array(["office", "bar"])[labels],
        }
    )
    out = tiny_posts().fit(posts).annotate(posts)
    assert (out["confidence"].min() > 0.9) if is_telling else (out["confidence"].max() < 0.62)
    assert not is_telling or (
        out["predicted_category"].equals(out["category"]) and out["time_share"].min() > 0.8
    )


@pytest.mark.parametrize(
    ("cell", "lon", "clock"),
    [
        ("2026-05-09T18:30:00+02:00", 120, "Sat 18:30"),
        ("2026-05-09 18:30", 120, "Sat 18:30"),
        ("2026-05-09T18:30:00Z", 120, "Sun 02:30"),
        ("Sat May 09 18:30:00 +0000 2026", None, "Sat 18:30"),
        (1778351400, -15, "Sat 17:30"),
        (1778351400000, None, "Sat 18:30"),
        ("09.05.2026 18:30", None, "Sat 18:30"),
        ("5/9/2026 6:30 PM", None, "Wed 18:30"),
        ("2026-05-09", None, None),
        ("soon", None, None),
    ],
)
def test_a_time_is_read_as_the_writers_own(cell, lon, clock):
    rows = read_posts([{"text": "hi", "created_at": cell, "lon": lon, "lat": lon and 10}])
    assert rows["time"].dt.to_string("%a %H:%M").to_list() == [clock]


def test_hashtags_are_split_and_only_a_venue_is_a_tagged_place():
    rank = dict.fromkeys(["leg", "day", "gym", "life", "sunday", "sun"], 5_000).get
    tags = ["legday", "SundayBrunch2026", "gym_life", "sunday", "xqzzyday"]
    expected = ["leg day", "sunday brunch 2026", "gym life", "sunday", "xqzzyday"]
    assert [split_hashtag(tag, rank) for tag in tags] == expected
    texts = ["yum @ Joe's Diner #food", "hi @joe", "see you @ 5pm", "a@ b.c", "📍Hyde Park"]
    assert tagged_places(pl.DataFrame({"text": texts})).to_list() == [
        "Joe's Diner",
        "",
        "",
        "",
        "Hyde Park",
    ]
