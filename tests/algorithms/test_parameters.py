import dataclasses
import json
import pickle

import pytest

import alsoliked as al
from alsoliked.algorithms.algorithm import algorithm_classes
from alsoliked.algorithms.spec import parse
from tests.reference.tables import catalogue, rows, tastes


def test_a_spec_is_the_same_as_the_class():
    assert parse(" Item_KNN: similarity=Pearson, min-overlap=100,") == al.ItemKNN(
        similarity="pearson", min_overlap=100
    )
    assert parse("item-knn:k=all,dislike_at=none,positive_only=false") == al.ItemKNN(
        k="all", dislike_at=None, positive_only=False
    )


@pytest.mark.parametrize(
    "spec", [*algorithm_classes(), "ease:regularization=1e+06@0.25+ials:alpha=1e-07@0.75/als:seed=3"]
)
def test_a_spec_reads_back(spec):
    for algorithm in (parse(spec), parse(spec).resolved(al.read(tastes(), items=catalogue()))):
        assert parse(algorithm.spec()) == algorithm
        assert al.Algorithm.from_config(json.loads(json.dumps(algorithm.to_config()))) == algorithm
        assert pickle.loads(pickle.dumps(algorithm)) == algorithm


def test_parameters_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        al.ItemKNN().k = 3


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("item-nn", "'item-nn'; did you mean item-knn"),
        ("atuo", "did you mean auto"),
        ("ials:factor=3", "ials parameter 'factor'; did you mean factors"),
        ("item-knn:similarity=pearsen", "not 'pearsen'; did you mean pearson"),
        ("item-knn:k=0", "k must be a whole number from 1"),
        ("item-knn:k=2.5", "k must be a whole number"),
        ("item-knn:k", "has no value"),
        ("item-knn:k=1,k=2", "given twice"),
        ("ease:regularization=nan", "regularization must be a number"),
        ("ease:half_life=30", "a span such as"),
        ("als:biases=maybe", "true or false"),
        ("auto+ease", "auto cannot be part of another"),
        ("[ease+ials", "brackets"),
        ("ease/als/bias", "more than one /"),
        ("als/ease", "must predict ratings"),
        ("ease@-1+ials", "share must be a number"),
        ("auto:effort=0", "effort must be a number from 0.01 to 100"),
    ],
)
def test_a_bad_spec_is_named(spec, words):
    with pytest.raises(al.AlsoLikedError, match=words):
        al.fit(tastes(), spec)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("als", "needs ratings.*use ials"),
        ("ease:weighting=signed", "needs ratings"),
        ("item-knn:rank_by=prediction", "needs ratings"),
        ("popular:half_life=7d", "needs times"),
    ],
)
def test_a_spec_that_does_not_suit_the_data(spec, words):
    with pytest.raises(al.AlsoLikedError, match=words):
        al.fit(rows((1, "a"), (2, "b")), spec)


@pytest.mark.parametrize("kind", algorithm_classes().values())
def test_every_value_that_auto_may_try_is_valid_and_the_default_is_one(kind):
    from alsoliked.tuning.coordinate_search import Candidate

    data, start = al.read(tastes(), items=catalogue()), Candidate(kind())
    for name, ladder in kind.search_space(data).items():
        assert start.value(name, data) in ladder
        assert len({start.at(**{name: rung}).on(data).spec() for rung in ladder}) > 1
