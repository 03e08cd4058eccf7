import numpy as np
import pandas as pd
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, PlacekindError, read_places
from placekind.estimator.audit import suspicion
from placekind.estimator.copies import deal_rows
from placekind.estimator.precedents import Precedents
from placekind.places.ranker import Ranker

pytestmark = pytest.mark.usefixtures("short_training")


def test_wrong_labels_come_first_with_their_evidence_and_no_label_changes():
    places = town(600).with_row_index("id")
    inland = pl.col("lon").is_between(24.89, 24.91)  # Away from the boats and the stalls.
    wrong = places.filter(inland, category="bakery")["id"][:6].to_list()
    relabelled = pl.when(pl.col("id").is_in(wrong)).then(pl.lit("bank"))
    places = places.with_columns(category=relabelled.when(pl.col("id") < 590).then("category"))
    model = PlaceClassifier("fast-no-knowledge")
    out = model.audit(places)

    assert out.select(places.columns).sort("id").equals(places.drop_nulls("category"))
    assert out["suspicion"].is_sorted(descending=True)
    top = out.head(8).filter(pl.col("id").is_in(wrong))
    assert len(top) == 6
    assert set(top["predicted_category"]) == {"bakery"}
    assert out["needs_review"].equals(out["suspicion"] >= 0.5)
    assert top["evidence"].str.contains(r'"bakery" is bakery in \d+ of \d+ others').all()
    assert model.summary.confusions[0][:3] == ("bank", "bakery", 6)
    assert not model.is_fitted


def test_posts_are_audited_too(tiny_posts, posts):
    table = posts[:45].to_pandas().set_axis(range(100, 145))
    table.loc[100, "category"] = "gym"
    out = tiny_posts().audit(table)
    assert isinstance(out, pd.DataFrame)
    assert (out.index[0], out["predicted_category"].iloc[0]) == (100, "cafe")
    assert '"espresso" is cafe in 14 of 14 others' in out["evidence"].iloc[0]


def test_the_command_sums_up_the_confusions(placekind, tmp_path):
    places = town(120)
    places[int(places["category"].index_of("school")), "category"] = "bank"
    places.write_csv(tmp_path / "city.csv")
    run = placekind("places", "audit", "city.csv", "-o", "out.csv")
    assert "1 labelled 'bank' look like 'school'" in run.err
    assert pl.read_csv(tmp_path / "out.csv")["name"][0].endswith("School")


def test_copies_of_a_row_cannot_vouch_for_each_other():
    folds = deal_rows(pl.concat([town(50)] * 3), 5, seed=0).reshape(3, 50)
    assert (folds == folds[0]).all()
    assert len(set(folds[0])) == 5


def test_the_same_chance_is_less_suspect_for_a_rare_label():
    common, rare = suspicion(np.array([[0.01, 0.99]] * 2), np.array([0, 0]), np.array([0.5, 0.005]))
    assert common == pytest.approx(0.02475 / (0.02475 + 0.0095))
    assert rare < 0.03


def test_an_audit_rescores_more_categories_than_a_prediction_does(monkeypatch):
    places, lengths, score = town(200), set(), Ranker.candidates
    places = places.with_columns(
        pl.format("{} {}", "category", pl.int_range(200) % 5).alias("category")
    )

    def listen(ranker, asked):
        shortlist = score(ranker, asked)
        lengths.add(shortlist.candidates.shape[1])
        return shortlist

    monkeypatch.setattr(Ranker, "candidates", listen)
    PlaceClassifier().audit(places)
    assert min(lengths) > 25
    PlaceClassifier().fit(places).predict(places)
    assert min(lengths) == 16


def test_too_few_labels_are_refused():
    with pytest.raises(PlacekindError, match="at least 10 labelled rows"):
        PlaceClassifier().audit(town(6))


def test_a_row_is_never_its_own_precedent():
    names = ["中国银行", "建设银行", "工商银行", "招商银行", "中国银行"]
    labels = ["bank", "bank", "bank", "cafe", None]
    table = {"name": names, "lon": [9.0] * 5, "lat": [9, 9.001, 9.002, 9.003, 10]}
    precedents = Precedents(read_places(table | {"category": labels}))
    first = np.array([0])
    parts = precedents.telling_parts(first, pl.Series(["bank"]))
    assert parts.rows() == [(0, "银行", "bank", 2, 3)]
    assert precedents.neighbours(first)["metres"].to_list() == [111, 222, 334]
    assert "中国银行" not in precedents.similar(first)["text"]
    assert precedents.similar(np.array([4])).row(0, named=True)["text"] == "中国银行"


def chains(kinds):
    names = [(f"{word} {stem}", label) for word, label in kinds.items() for stem in STEMS]
    return pl.DataFrame(names, ["name", "category"], orient="row")


STEMS = [first + last for first in ("Ash", "Elm", "Oak") for last in ("by", "ton", "ford", "ley")]


def test_a_mistake_that_is_made_every_time_is_found_and_reported_once():
    labels = {"Hotel": "museum", "Museum": "museum", "Bank": "bank", "Primary School": "school"}
    model = PlaceClassifier()
    out = model.audit(chains(labels | {"Burger": "restaurant", "Ristorante": "restaurant"}))
    assert out["name"][:12].str.starts_with("Hotel").all()
    assert out["needs_review"].sum() == 12
    assert model.summary.patterns == [("museum", "tourism=hotel", 12, 0.5)]
    assert str(model.summary).count("tourism=hotel") == 1


@pytest.mark.parametrize(
    "column",
    [
        {"category": "shop=pawnbroker;jewelry"},
        {"category": "shop=pawnbroker|shop=jewelry"},
        {"shop": "pawnbroker;jewelry"},
    ],
)
def test_a_place_is_no_suspect_for_another_of_its_own_labels(column):
    [(header, both)] = column.items()
    prefix = "shop=" * (header == "category")
    table = chains({"Jewellers": f"{prefix}jewelry", "Pawn": f"{prefix}pawnbroker"})
    more = {"name": ["Oak Jewellers", "Pine Jewellers"], "category": [both, f"{prefix}pawnbroker"]}
    table = table.vstack(pl.DataFrame(more)).rename({"category": header}).with_columns(osm_id=1)
    out = PlaceClassifier("fast-no-knowledge").audit(table)
    assert out["name"][0] == "Pine Jewellers"
    assert out.filter(name="Oak Jewellers")["suspicion"].item() < out["suspicion"][0] / 3
