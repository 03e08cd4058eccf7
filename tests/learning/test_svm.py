import numpy as np
import polars as pl
import pytest
from sklearn.svm import LinearSVC

from placekind import read_places
from placekind.arrays import Rows
from placekind.encoders.characters import prepare
from placekind.encoders.ngrams import ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning import ngram_model, svm


@pytest.fixture(scope="module")
def problem(helsinki):
    places = pl.read_csv(helsinki)
    grams = ngrams(prepare(places["name"], 200))
    labels = places["category"].rank("dense").cast(pl.Int64).to_numpy() - 1
    return Vocabulary.of(grams).vectors(grams), labels


@pytest.mark.parametrize("parts", [1, 5])
def test_it_finds_liblinears_solution(problem, parts):
    """With five parts to each category, there are more than one pass has room for."""
    vectors, labels = problem
    rows = np.arange(len(labels))
    labels = np.unique(labels * parts + rows % parts, return_inverse=True)[1]
    count = labels.max() + 1
    assert (count > svm.LANES) == (parts > 1)
    weights, bias = svm.fit_svm(Rows.of(vectors), vectors.shape[1], labels, rows, count, seed=0)
    reference = LinearSVC(C=svm.COST, intercept_scaling=svm.BIAS_FEATURE).fit(vectors, labels)
    found = weights.csr(count).toarray() * svm.STEP
    assert np.abs(found - reference.coef_.T).max() < 2 * svm.STEP
    np.testing.assert_allclose(bias, reference.intercept_, atol=0.1)


def test_the_sparse_svm_does_nearly_as_well_with_far_fewer_weights(helsinki, monkeypatch):
    places = read_places(helsinki)
    grams = ngrams(prepare(places["name"], 200))
    vocabulary, labels = Vocabulary.of(grams), places["category"].rank("dense").to_numpy() - 1
    vectors, rows = vocabulary.rows(grams), np.arange(len(places))
    accuracies, sizes = [], []
    for most in (10**9, 0):
        monkeypatch.setattr(ngram_model, "MAX_DENSE_WEIGHTS", most)
        model = ngram_model.NgramModel.fit(
            vocabulary, vectors, labels.astype(int), rows[rows % 4 > 0], labels.max() + 1, 0
        )
        predicted = model.scores(vectors).argmax(axis=1)
        assert (predicted == labels)[rows % 4 > 0].mean() > 0.9
        accuracies.append((predicted == labels)[::4].mean())
        sizes.append(len(model.weights.values))
    assert accuracies[1] > accuracies[0] - 0.03
    assert sizes[1] < sizes[0]
