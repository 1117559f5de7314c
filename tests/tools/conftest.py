import pytest

from support.project import Project


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path.resolve())
    yield made
    for guard in made.guards:
        guard.close()
