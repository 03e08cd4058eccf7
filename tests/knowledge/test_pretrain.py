"""A world model of the user's own."""

import errno
import io
import shutil
import tempfile

import numpy as np
import polars as pl
import pytest
import torch
from towns import WORDS, town

from placekind import PlaceClassifier, PlacekindError, load, pretrain, read_places
from placekind.arrays import Rows
from placekind.encoders.characters import prepare
from placekind.encoders.ngrams import KIND_MASK, WHOLE, ngrams
from placekind.knowledge.corpus import LABEL, Corpus
from placekind.knowledge.loss import Loss
from placekind.knowledge.world import World, _embed, keys_of, quantised

NAMED = pl.col("category").is_in(list(WORDS))


def test_from_several_tables_to_a_model_that_outlives_its_world(placekind, tmp_path):
    town(400, seed=1).write_csv(tmp_path / "a.csv")
    town(400, lon=-70, seed=2).write_parquet(tmp_path / "b.parquet")
    assert placekind("places", "pretrain", "a.csv", "b.parquet", "-o", "world").code == 0
    new = town(100, lon=100, seed=3).filter(NAMED)
    new.drop("category").write_csv(tmp_path / "new.csv")
    placekind("places", "annotate", "new.csv", "--world", "world", "-o", "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["predicted_category"].equals(
        new["category"], check_names=False
    )

    model = PlaceClassifier(world=tmp_path / "world").fit(town(60))
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "world")
    assert np.array_equal(load(tmp_path / "model").predict_proba(new), model.predict_proba(new))
    assert (
        "not a world model"
        in placekind("places", "train", "a.csv", "--world", "model", "-o", "x").err
    )


def test_a_kind_that_the_largest_source_leaves_out_does_not_vanish(tmp_path):
    """There a school is never listed, and a bank is now and then called School."""
    large = (
        town(6000, seed=1)
        .filter(pl.col("category") != "school")
        .with_columns(source=pl.lit("tiles"))
    )
    odd = (
        town(1200, seed=3)
        .filter(category="school")
        .with_columns(category=pl.lit("bank"), source=pl.lit("tiles"))
    )
    small = town(600, seed=2).with_columns(source=pl.lit("survey"))
    pl.concat([large, odd, small]).write_csv(tmp_path / "a.csv")
    schools, found = town(200, seed=4).filter(category="school").drop("category"), []
    for column in (None, "source"):
        pretrain(tmp_path / "a.csv", tmp_path / "world", source_column=column)
        model = PlaceClassifier(world=tmp_path / "world").fit(schools)
        found.append(np.mean(model.predict(schools) == "school"))
    assert found[0] < 0.3 < 0.7 < found[1]


def test_it_is_repeatable_and_keeps_no_whole_name(tmp_path):
    pl.concat([town(300)] * 5).write_csv(tmp_path / "a.csv")
    for name in ("one", "two"):
        pretrain([tmp_path / "a.csv"], tmp_path / name)
    assert (
        len({(tmp_path / name / "arrays.safetensors").read_bytes() for name in ("one", "two")}) == 1
    )
    grams = ngrams(prepare(town(300)["name"], 200))
    wholes = keys_of(grams)[grams.hashes & KIND_MASK == WHOLE]
    assert not np.isin(wholes, World.load(tmp_path / "one").arrays["keys"]).any()


def test_four_bits_keep_an_embedding_nearly_as_it_was():
    rows = np.random.default_rng(0).normal(size=(50, 64)).astype(np.float32)
    stored, each = quantised(rows), np.arange(51, dtype=np.int32)
    names, back = Rows(np.ones(50, np.float32), each[:-1], each), np.zeros_like(rows)
    _embed(*names, stored["codes"], stored["steps"].astype(np.float32)[:, None], back)
    assert np.linalg.norm(back - rows) < 0.12 * np.linalg.norm(rows)


@pytest.mark.parametrize("table", [town(20), town(200).drop("category")])
def test_too_few_labels_are_refused(table, tmp_path):
    table.write_csv(tmp_path / "a.csv")
    with pytest.raises(PlacekindError, match="label"):
        pretrain(tmp_path / "a.csv", tmp_path / "world")


def test_a_world_model_of_ones_own_city_keeps_the_promise(helsinki, tmp_path):
    city = read_places(helsinki).drop_nulls("category").sample(fraction=1, shuffle=True, seed=0)
    city = city.filter(pl.len().over("category") >= 35).select("name", "lon", "lat", "category")
    taught, asked = city[:500], city[500:]
    taught.write_csv(tmp_path / "a.csv")
    pretrain(tmp_path / "a.csv", tmp_path / "world")
    for labelled in (taught[:0], taught):  # The world model has seen these very labels.
        table = pl.concat([labelled, asked.with_columns(category=pl.lit(None, pl.String))])
        found = PlaceClassifier(world=tmp_path / "world").fit_annotate(table)[len(labelled) :]
        right = found["predicted_category"] == asked["category"]
        assert abs(found["confidence"].mean() - right.mean()) < 0.08
        assert right.filter(~found["needs_review"]).append(pl.Series([True])).mean() >= 0.88


def test_a_trained_model_neither_replaces_its_world_nor_names_its_folder(placekind, tmp_path):
    town(400).write_csv(tmp_path / "a.csv")
    pretrain(tmp_path / "a.csv", world := tmp_path / "private-folder")
    run = placekind("places", "train", "a.csv", "--world", world, "-o", world)
    assert run.code == 2
    assert "never replaces" in run.err
    assert placekind("places", "train", "a.csv", "--world", world, "-o", "model").code == 0
    assert "private-folder" not in (tmp_path / "model" / "placekind.json").read_text()
    assert placekind("places", "pretrain", "a.csv", "-o", "model").code == 2
    run = placekind("places", "annotate", "a.csv", "--model", world, "-o", "out.csv")
    assert run.code == 2
    assert "Give it with --world" in " ".join(run.err.split())


def test_a_full_disk_is_named_and_no_file_of_names_is_ever_visible(tmp_path, monkeypatch):
    town(400).write_csv(tmp_path / "a.csv")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    visible = []

    def fill_disk(*_):
        visible.extend(scratch.rglob("*"))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Corpus, "names", fill_disk)
    with pytest.raises(PlacekindError, match="No space left"):
        pretrain(tmp_path / "a.csv", tmp_path / "world")
    assert visible == []


def test_a_copy_is_not_blamed_for_one_of_its_alternatives():
    places = town(400).with_columns(taxonomy=pl.lit(""), source=pl.lit("copy"))
    terms = pl.DataFrame(schema=LABEL).cast(pl.String)
    terms = terms.with_columns(text=pl.lit(""), repeats=1, is_chain=False).clear()
    corpus = Corpus([places], terms, io.BytesIO())
    kinds = corpus.labels["category"].to_list()
    alternatives = places[:1].select(
        "taxonomy", "source", category=pl.lit("bank"), alternative=pl.lit("school")
    )
    shares = corpus.labels.select(*LABEL, share=1.0)
    bank = pl.DataFrame({"is_brand": False, "group": 0, "label": kinds.index("bank")})
    blamed = set()
    for guess, logits in zip(kinds, 30 * torch.eye(len(kinds)), strict=True):
        if Loss(corpus, "", shares, alternatives).gradient(logits[None], bank).abs().max() > 0.1:
            blamed.add(guess)
    assert blamed == set(kinds) - {"bank", "school"} != set()
