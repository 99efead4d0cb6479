from dataclasses import replace

import pytest

import wearlet
from tests.helpers import quick
from wearlet import demo_data


@pytest.fixture(scope="session")
def others():
    """Three wearers whom the `trained` run has not seen, with all seven exercises."""
    recipe = quick(wearlet.load_recipe("shoulder"), 60)
    return replace(demo_data.training_data(without=()).only(["5", "6", "7"]), recipe=recipe)
