import pytest
from real_agents.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
