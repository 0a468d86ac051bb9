import pytest

from solver.shots.field import Field


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return Field.modelled(tmp_path_factory.mktemp("clean"))


@pytest.fixture
def field(clean, tmp_path):
    return clean.at(tmp_path)
