"""Algorithms of one's own: registering, configuration trees, and model files."""

import json

import pytest

import alsoliked as al
from alsoliked.algorithms import registry
from alsoliked.algorithms.algorithm import default_algorithms
from alsoliked.algorithms.composite import Composite, child, children
from alsoliked.algorithms.spec import parse
from tests.reference.tables import rows, tastes


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for name in [*registry.names(), "blend"]:
        registry.find(name)
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))


def test_a_subclass_reloads_as_itself_or_says_what_is_missing(tmp_path):
    class LoudEase(al.EASE):
        gain: float = 2

        def learn(self, data):
            return {"weights": super().learn(data)["weights"] * self.gain}

    al.register(LoudEase)
    al.fit(tastes(), "loud-ease:gain=2.5+ials").save(tmp_path / "model")
    loaded = al.load(tmp_path / "model").algorithm.parts[0]
    assert (type(loaded), loaded.gain) == (LoudEase, 2.5)
    assert not any(isinstance(each, LoudEase) for each in default_algorithms(al.read(tastes())))
    del registry._classes["loud-ease"]
    with pytest.raises(al.AlsoLikedError, match="needs the algorithm 'loud-ease'") as error:
        al.load(tmp_path / "model")
    assert "damaged" not in str(error.value)


def test_a_class_cannot_take_the_name_of_another(tmp_path):
    class EASE(al.EASE):
        pass

    with pytest.raises(al.AlsoLikedError, match="'ease' belongs to"):
        al.register(EASE)
    with pytest.raises(al.AlsoLikedError, match="'ease' belongs to"):
        al.fit(tastes(), EASE()).save(tmp_path / "model")


@pytest.mark.parametrize(
    ("parameters", "words"),
    [({"glow": 1}, "parameter 'glow' of ease"), ({"weighting": "bm25"}, "a setting.*bm25")],
)
def test_a_configuration_from_a_newer_version_says_what_is_missing(parameters, words):
    config = parse("ials+ease").to_config()
    config["parameters"]["parts"][1]["parameters"] |= parameters
    with pytest.raises(al.AlsoLikedError, match=words):
        al.Algorithm.from_config(config)


def test_named_children_survive_a_spec_and_a_configuration():
    @al.register
    class Stages(Composite):
        first: tuple = children("auto", "Several.")
        second: al.Algorithm = child(None, "One.")

        def scorer(self, state, data):
            return self.child_scorers(state, data)[0]

    stages = parse("stages:first=[ease:regularization=5,max_items=9;svd@2+ials],second=[als]/bias").parts[0]
    assert [each.name for each in stages.child_algorithms] == ["ease", "blend", "als"]
    assert stages.user_state_keys() == ("1/1/users", "2/users")
    assert stages.with_seed(7).first[1].parts[1].seed == 7
    for algorithm in (stages, Stages(), Stages(first=["ease"]), parse("[ease+svd]@3+[svd/als]")):
        assert parse(algorithm.spec()) == algorithm
        assert al.Algorithm.from_config(json.loads(json.dumps(algorithm.to_config()))) == algorithm


def test_an_entry_point_is_found(tmp_path, monkeypatch):
    (tmp_path / "plug_in_for_test.py").write_text("import alsoliked as al\nclass Tops(al.Popular): pass\n")
    (info := tmp_path / "plug_in_for_test-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug-in-for-test\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[alsoliked.algorithms]\ntops = plug_in_for_test:Tops\nbroken = no_such_module:X\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert al.fit(tastes(), "tops").spec == "tops"
    with pytest.raises(al.AlsoLikedError, match="plug-in for broken"):
        parse("broken")


def test_default_algorithms_follow_the_data():
    def names(data, **options):
        return {each.name for each in default_algorithms(data, **options)}

    ratings, purchases = al.read(tastes()), rows((1, "a"), (2, "b"))
    assert names(ratings, ratings=True) >= {"bias", "als", "bayes-mf", "item-knn"}
    assert names(purchases, ratings=True) == set()
    assert names(ratings, effort=3) - names(ratings) >= {"svd", "personal-rank"}
