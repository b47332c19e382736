import pytest

from tests.language.office import Office


@pytest.fixture
def office():
    return Office()
