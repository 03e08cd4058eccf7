"""A few rows are predicted by the kernels as plain Python, with the same answers."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, kernels, load

ODD_NAMES = ["", "東京駅 (北口)", "Ｃafé ’24", "مطعم", "x" * 300]


@pytest.mark.parametrize("kind", ["trained", "few labels", "none", "overture", "Food,Shops,Health"])
def test_python_gives_the_answers_of_machine_code(kind, helsinki, tmp_path, monkeypatch):
    places = pl.read_csv(helsinki)
    share = {"trained": 1, "few labels": 0.1}.get(kind, 0)
    is_labelled = pl.int_range(pl.len()) < share * len(places)
    model = PlaceClassifier(categories=None if share or kind == "none" else kind)
    model.fit(places.with_columns(pl.when(is_labelled).then("category"))).save(tmp_path / "m")
    asked = pl.concat(
        [places.drop("category")[::200], pl.DataFrame({"name": ODD_NAMES})], how="diagonal"
    )
    compiled = model.annotate(asked), model.predict_proba(asked)

    monkeypatch.setattr(kernels, "_work_left", 10**9)
    model = load(tmp_path / "m")
    found = model.annotate(asked), model.predict_proba(asked)
    assert model.annotate(asked.clear()).is_empty()
    assert kernels.is_interpreting()
    np.testing.assert_allclose(found[1], compiled[1], atol=1e-4)
    texts = pl.col("^(predicted|sure)_category$"), "needs_review"
    assert found[0].select(texts).equals(compiled[0].select(texts))


def test_cached_kernels_load_without_what_only_compiling_needs(place_model, tmp_path):
    place_model.save(tmp_path / "model")
    town(400).drop("category").write_csv(tmp_path / "in.csv")
    script = (
        "import sys, placekind\n"
        "placekind.load('model').annotate('in.csv')\n"
        "print('numba' in sys.modules, 'scipy.linalg' in sys.modules)"
    )
    for _ in range(2):  # The first run may have to compile.
        output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert output.split() == [b"True", b"False"]


def test_ten_rows_load_no_compiler_and_many_do(place_model, tmp_path):
    place_model.save(tmp_path / "model")
    town(400).drop("category").write_csv(tmp_path / "in.csv")
    script = (
        "import sys, polars, placekind\n"
        "model, rows = placekind.load('model'), polars.read_csv('in.csv')\n"
        "for count in (10, 400):\n"
        "    model.annotate(rows[:count])\n"
        "    print('numba' in sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert run.stdout.split() == [b"False", b"True"]
