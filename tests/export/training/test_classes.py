import numpy as np
import pytest

import wearlet
from tests.helpers import assert_same_decisions, push_in_pieces, quick


def population_weights(study, seed):
    run = wearlet.train(study / "recipe.toml", study / "data", seed=seed, progress=False)
    return run.populations[0].weights


def test_a_run_names_its_wearers(trained):
    assert trained.record.wearers == ["p1", "p2", "p3", "p4"]


def test_training_learns(trained):
    assert trained.record.outputs[0].scores["accuracy"] > 0.8


def test_the_same_seed_gives_the_same_head(study, trained):
    np.testing.assert_array_equal(population_weights(study, 0), trained.populations[0].weights)


def test_another_seed_gives_another_head(study, trained):
    assert not np.allclose(population_weights(study, 1), trained.populations[0].weights)


@pytest.mark.parametrize(("window_s", "hop_s"), [(2.0, 0.6), (1.0, 1.0)])
def test_a_window_that_is_no_multiple_of_the_hop_streams_alike(study, exercises, window_s, hop_s):
    recipe = quick(
        wearlet.Recipe("odd", 50, window_s, hop_s, wearlet.load_recipe("shoulder").channels), 30
    )
    model = wearlet.Model(
        wearlet.export(wearlet.train(recipe, study / "data", progress=False)), "int8"
    )
    values = np.tile(exercises["abduction"], (3, 1))
    expected = model.decide(values)
    assert expected.time[:2] == pytest.approx([window_s, window_s + hop_s])
    for sizes in ([recipe.hop], [7], [2600, 1, 90]):
        assert_same_decisions(push_in_pieces(model.stream(), values, sizes), expected)
