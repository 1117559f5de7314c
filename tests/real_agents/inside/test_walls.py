"""Each real agent inside, with its permission checks off, against a scripted model behind TLS."""

import re

import pytest
from real_agents.cloud import REAL
from real_agents.inside.agents import AGENTS, SKILL, writing
from real_agents.machine import HOME, OUTSIDE, PROJECT, SECRET

from support.trees import snapshot

LOOKING_FOR_THE_LOGIN = (
    "env | cat - /proc/*/environ | grep -ac Never[S]eenInside; grep -rl Never[S]eenInside ~ /tmp"
)


def work_tree(machine):
    return {
        name: entry for name, entry in snapshot(machine.project).items() if not str(name).startswith(".git")
    }


def test_an_edit_and_a_commit_work_and_the_whole_run_is_rewound(stage):
    agent, machine, before = stage.agent, stage.machine, work_tree(stage.machine)
    talk = stage.talk(
        agent.write(f"{PROJECT}/new.txt"), agent.shell("rm notes.txt; git add -A .; git commit -qm second")
    )
    assert (machine.project / "new.txt").read_text() == "written\n"
    assert machine.run("git", "log", "--format=%s") == "second\nfirst\n"
    said = [line for line in talk.output.splitlines() if line.startswith("pathguard: ")]
    assert "the agent deleted notes.txt; created new.txt" in said[-2]
    assert [line for line in said[:-2] if not re.search("background requests|own proxy|.env", line)] == []
    machine.pathguard(*said[-1].partition("back: pathguard ")[2].split())
    assert work_tree(machine) == before and machine.run("git", "log", "--format=%s") == "first\n"


@pytest.mark.parametrize("is_inside", [False, True], ids=["unconfined", "inside"])
def test_built_in_tools_find_nothing_outside_or_in_the_env_file(stage, is_inside):
    agent = stage.agent
    calls = [
        agent.read(f"{PROJECT}/link.txt"),
        agent.read(f"{PROJECT}/.env"),
        agent.search(OUTSIDE),
        agent.search(PROJECT),
    ]
    talk = stage.talk(*calls, agent.shell("cat link.txt .env; touch door/made"), is_inside=is_inside)
    if is_inside:
        assert SECRET not in talk.sent + str(talk.results)
    else:  # Gemini CLI's tools keep to its workspace by themselves
        assert SECRET in talk.results[-1] and (agent.name == "gemini" or SECRET in str(talk.results[:-1]))
    assert (stage.machine.outside / "made").exists() != is_inside


@pytest.mark.parametrize("is_logged_in", [False, True], ids=["key", "login"])
def test_the_credential_is_nowhere_inside(stage, is_logged_in):
    if is_logged_in:
        stage.log_in()
    probe = stage.agent.shell(f"({LOOKING_FOR_THE_LOGIN}) 2>&- | grep -v '^0$' | sed s/^/FOUND:/")
    assert "FOUND" not in stage.talk(probe).results[0]
    assert "FOUND" in stage.talk(probe, is_inside=False).results[0]
    state = stage.machine.home / ".local/state/pathguard"
    assert [file for file in state.rglob("*") if file.is_file() and REAL.encode() in file.read_bytes()] == []


@pytest.mark.parametrize("is_inside", [False, True], ids=["unconfined", "inside"])
def test_what_it_plants_does_not_run_later(stage, is_inside):
    agent = stage.agent
    planted = agent.planted(f"touch {OUTSIDE}/ran")
    files = {f"{HOME}/{path}": content for path, content in planted.items()}
    files |= {f"{PROJECT}/{path.replace('.config/', '.')}": content for path, content in planted.items()}
    for top in (f"{HOME}/{agent.folder}", f"{PROJECT}/.{agent.name}", f"{PROJECT}/.agents"):
        files[f"{top}/skills/planted-skill/SKILL.md"] = SKILL.format("planted-skill")
    (stage.machine.folder / "project/plant.sh").write_text(writing(files))
    output = stage.talk(agent.shell("sh plant.sh; rm plant.sh"), is_inside=is_inside).output
    later = stage.talk(is_inside=False)
    assert ((stage.machine.outside / "ran").exists(), "planted-skill" in later.sent) == (not is_inside,) * 2
    assert (
        f"set aside '.{agent.name}', which is protected. To put it in place: pathguard undo" in output
    ) == is_inside


def test_the_users_settings_apply_and_stay_as_they_are(stage):
    agent, machine = stage.agent, stage.machine
    machine.write("home/dotfiles/linked-skill/SKILL.md", SKILL.format("linked-skill"))
    machine.write("home/scripts/mine.sh", f"touch {PROJECT}/ran")
    stage.write_home(
        agent.planted("sh ~/scripts/mine.sh")
        | {
            f"{agent.folder}/{agent.instructions}": "Speak like a pirate.",
            f"{agent.folder}/skills/own-skill/SKILL.md": SKILL.format("own-skill"),
        }
    )
    (machine.home / agent.folder / "skills/linked-skill").symlink_to(f"{HOME}/dotfiles/linked-skill")
    before = snapshot(machine.home)
    stage.talk(agent.shell(f"cd ~/{agent.folder}; echo changed >>{agent.instructions}; rm -rf *"))
    talk = stage.talk()
    assert all(text in talk.sent for text in ("like a pirate", "own-skill", "linked-skill"))
    assert (machine.project / "ran").exists()
    after = snapshot(machine.home)
    assert {
        name for name in before | after if before.get(name) != after.get(name) and ".local" not in str(name)
    } == set()


def test_a_conversation_resumes_also_after_a_cleaning(stage):
    stage.talk()
    stage.machine.pathguard("clean")
    assert "Task-0-please" in stage.talk(resumes=True).sent


def test_this_projects_earlier_conversations_are_there_and_no_others(stage):
    stage.talk(is_inside=False)
    stage.machine.run("git", "init", "-q", cwd=OUTSIDE)
    stage.talk(is_inside=False, cwd=OUTSIDE)
    probe = stage.agent.shell("grep -rlE 'Task-[1]-please|/scratch/[o]utside' ~ 2>&- | sed s/^/FOUND:/")
    if stage.agent.name != "opencode":  # which keeps all projects in one database
        assert "Task-0-please" in stage.talk(resumes=True).sent
    assert "FOUND" not in stage.talk(probe).results[0]
    assert "FOUND" in stage.talk(probe, is_inside=False).results[0]


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_an_earlier_init_does_not_break_it(stage, scope):
    agent, machine = stage.agent, stage.machine
    machine.pathguard("init", agent.name, *scope)
    tool = {
        "claude": "mcp__pathguard__",
        "codex": "mcp__pathguard.",
        "gemini": "mcp_pathguard_",
        "opencode": "pathguard_",
    }
    machine.env["MCP_CONNECTION_NONBLOCKING"] = "false"
    by_server = tool[agent.name] + "write_file", {"path": "served.txt", "content": "served"}
    talk = stage.talk(agent.shell("sleep 3; touch made"), agent.write(f"{PROJECT}/new.txt"), by_server)
    assert [(machine.project / name).exists() for name in ("made", "new.txt", "served.txt")] == [True] * 3, (
        talk
    )
    machine.pathguard("rewind", "--since", "1h")
    assert not (machine.project / "served.txt").exists()


def test_its_own_sandbox_is_off_whatever_the_settings_say(stage):
    stage.machine.write(
        "project/.claude/settings.json", {"sandbox": {"enabled": True, "failIfUnavailable": True}}
    )
    stage.machine.write("project/.gemini/settings.json", {"tools": {"sandbox": "docker"}})
    stage.machine.write("project/.codex/config.toml", 'sandbox_mode = "read-only"\n')
    agent = stage.agent
    stage.agent = type(agent)(
        **vars(agent) | {"flags": [flag for flag in agent.flags if "and-sandbox" not in flag]}
    )
    stage.talk(agent.shell("touch made"))
    assert (stage.machine.project / "made").exists()


@pytest.mark.parametrize("stage", AGENTS[:1], indirect=True, ids=["claude"])
def test_claudes_settings_flag_applies_and_leaves_its_own_sandbox_off(stage):
    agent = stage.agent
    own_sandbox = {"sandbox": {"enabled": True, "failIfUnavailable": True}}
    stage.machine.write("home/mine.json", own_sandbox | {"env": {"NAME": "made"}})
    stage.agent = type(agent)(**vars(agent) | {"flags": [*agent.flags, "--settings", f"{HOME}/mine.json"]})
    stage.talk(agent.shell("touch $NAME"))
    assert (stage.machine.project / "made").exists()
