import shutil

import pytest
from real_agents.cloud import Cloud
from real_agents.inside.agents import AGENTS
from real_agents.inside.stage import Stage


@pytest.fixture(params=["namespaces", "landlock"])
def backend(request):
    return request.param


@pytest.fixture(params=AGENTS, ids=lambda agent: agent.name)
def stage(request, machine, backend):
    if not (request.param.path and all(map(shutil.which, ("bwrap", "unshare", "node", "openssl")))):
        pytest.skip("needs the agents: make test-agents")
    cloud = Cloud(machine.folder)
    yield Stage(machine, request.param, cloud, backend)
    cloud.close()
