import pytest

from tests.calibrate.people import tuned


@pytest.fixture(scope="package")
def population():
    return tuned()
