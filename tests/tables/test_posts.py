import polars as pl
import pytest

from placekind import PlacekindError, read_posts
from placekind.tables.categories import read_categories


@pytest.mark.parametrize(
    "cell",
    [
        "a.jpg;sub/b.jpg",
        "a.jpg | sub\\b.jpg",
        "a.jpg, sub/b.jpg",
        "['a.jpg', 'sub/b.jpg']",
        '["a.jpg","sub/b.jpg"]',
    ],
)
def test_several_photos_are_found_from_the_files_folder(tmp_path, cell):
    pl.DataFrame({"Photo": [cell]}).write_csv(tmp_path / "posts.csv")
    photos = read_posts(tmp_path / "posts.csv")["image"].to_list()
    assert photos == [[str(tmp_path / "a.jpg"), str(tmp_path / "sub/b.jpg")]]


def test_a_separator_in_a_real_name_or_a_url_is_not_split(tmp_path):
    (tmp_path / "me, today;.jpg").touch()
    cells = [str(tmp_path / "me, today;.jpg"), "https://example.invalid/w_1,h_2/a.jpg"]
    assert read_posts({"image": cells})["image"].to_list() == [[cell] for cell in cells]


def test_tags_come_from_the_text_and_from_their_column():
    texts = ["Hi #Coffee#TIME http://x.invalid/#top", "#周末去哪儿#今天好", None]
    posts = read_posts({"text": texts, "tags": ["coffee, #Latte", None, "['a', 'b']"]})
    assert posts["tags"].to_list() == [["coffee", "latte", "time"], ["周末去哪儿"], ["a", "b"]]
    assert read_posts(posts).equals(posts)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"words": ["hello"]}, "no text column"),
        ({"image": [";".join(f"{n}.jpg" for n in range(21))]}, "Row 1 names 21 photos"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(table, message):
    with pytest.raises(PlacekindError, match=message):
        read_posts(table)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "\ufeffhome\r\n\r\n café \r\nHome\r\nhome\r\n"),
        ("list.csv", "home\ncafé\n"),
        ("list.csv", "id;Category\n1;home\n2;café\n"),
    ],
)
def test_categories_from_a_file_or_a_line(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_categories(tmp_path / name) == read_categories("home, café,") == ["home", "café"]


@pytest.mark.parametrize(("source", "message"), [("home", "from 2"), ("absent.txt", "no file")])
def test_a_bad_list_of_categories_is_explained(source, message):
    with pytest.raises(PlacekindError, match=message):
        read_categories(source)


def test_a_list_of_photos_may_be_null(tmp_path):
    """Polars crashed on this until 1.44, so `make test-lowest` guards the declared version."""
    table = pl.DataFrame({"text": ["a", "b"], "image": [["a.jpg", "b.jpg"], None]})
    table.write_parquet(tmp_path / "posts.parquet")
    assert read_posts(tmp_path / "posts.parquet")["image"].list.len().to_list() == [2, 0]
