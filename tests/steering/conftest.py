import pytest

from tests.steering.trip import Trip


@pytest.fixture
def trip():
    return Trip()
