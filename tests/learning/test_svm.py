import numpy as np
import polars as pl
import pytest
from sklearn.svm import LinearSVC

from placekind import read_places
from placekind.encoders.ngrams import ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.learning import ngram_model, svm


@pytest.fixture(scope="module")
def problem(helsinki):
    places = pl.read_csv(helsinki)
    grams = ngrams(prepare(places["name"], 200))
    labels = places["category"].rank("dense").cast(pl.Int64).to_numpy() - 1
    return Vocabulary.of(grams).vectors(grams), labels, np.arange(len(labels)), labels.max() + 1


def test_it_finds_liblinears_solution(problem):
    vectors, labels, *_ = problem
    weights, bias = svm.fit_svm(*problem, seed=0)
    reference = LinearSVC(C=svm.COST, intercept_scaling=svm.BIAS_FEATURE).fit(vectors, labels)
    assert np.abs(weights.toarray() * svm.STEP - reference.coef_.T).max() < 2 * svm.STEP
    np.testing.assert_allclose(bias, reference.intercept_, atol=0.1)


def test_blocks_of_categories_give_the_same_weights(problem, monkeypatch):
    problem = (problem[0], np.arange(len(problem[1])) % 100, problem[2], 100)
    whole, _ = svm.fit_svm(*problem, seed=0)
    monkeypatch.setattr(svm, "BLOCK_BYTES", 1)
    in_blocks, _ = svm.fit_svm(*problem, seed=0)
    assert problem[-1] > svm.BLOCK
    assert abs(whole - in_blocks).sum() <= whole.nnz / 1000  # Rounding may tip a few.


def test_the_sparse_svm_does_nearly_as_well_with_far_fewer_weights(helsinki, monkeypatch):
    places = read_places(helsinki)
    grams = ngrams(prepare(places["name"], 200))
    vocabulary, labels = Vocabulary.of(grams), places["category"].rank("dense").to_numpy() - 1
    vectors, rows = vocabulary.vectors(grams), np.arange(len(places))
    accuracies, sizes = [], []
    for most in (10**9, 0):
        monkeypatch.setattr(ngram_model, "MAX_DENSE_WEIGHTS", most)
        model = ngram_model.NgramModel.fit(
            vocabulary, vectors, labels.astype(int), rows[rows % 4 > 0], labels.max() + 1, 0
        )
        predicted = model.scores(vectors).argmax(axis=1)
        assert (predicted == labels)[rows % 4 > 0].mean() > 0.9
        accuracies.append((predicted == labels)[::4].mean())
        sizes.append(model.weights.nnz)
    assert accuracies[1] > accuracies[0] - 0.03
    assert sizes[1] < sizes[0]
