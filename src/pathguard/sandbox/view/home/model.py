"""What a survey of the home folder is given, and what it finds. Both are plain data."""

from typing import NamedTuple

from pathguard.git.config import Setting
from pathguard.sandbox.view.home.table import Settings
from pathguard.sandbox.view.standins import StandIn


class AgentHome(NamedTuple):
    """What an agent that runs inside needs of the home folder. The paths are as the user spells them."""

    name: str
    folders: dict[str, str]  # its own, each with its place in the project's state
    shown: list[str]  # read-only
    programs: list[str]
    covers: list[StandIn]  # over the credentials in what is shown, by canonical path
    places: dict[str, str]  # the variables that say where its folders are


class Situation(NamedTuple):
    """All that a survey depends on, besides the disk."""

    home: str  # as the user spells it
    project: str
    roots: list[str]  # and granted files: what is shown anyway
    read_only: list[str]  # those of them that are
    untrusted: list[str]
    own: list[str]  # pathguard's configuration and state
    system: list[str]
    host: dict[str, str]  # the host's variables that concern tools
    given: dict[str, str]  # those that the policy passes or sets
    given_names: list[str]  # of all that it passes or sets
    toolchains: list[str]  # the policy's additions to the table
    caches: list[str]
    wants_host_caches: bool
    has_network: bool
    git: list[Setting]
    hooks: list[str]  # the folders in which the roots' repositories look for them
    ssh_agent: bool  # whether commands may use it
    agent_home: AgentHome | None


class Kept(NamedTuple):
    """A folder that starts empty, and that a project's commands share from then on."""

    path: str
    variable: str  # that moves it, if one does
    place: str = ""  # in the project's state, if it is no cache and so must outlast a cleaning


class Cache(NamedTuple):
    """A folder of the host's, seen copy-on-write. It lies at or below a kept one."""

    path: str
    source: str
    toolchains: list[str]  # in it, which are still shown where there can be no overlay


class Sifted(NamedTuple):
    """A settings file from whose copy a login may have been taken."""

    source: str
    kind: Settings
    size: int  # of its part of the copy, which is the last


class Home(NamedTuple):
    """Paths are canonical, as a command sees them."""

    folder: str
    variables: dict[str, str]
    toolchains: list[str]
    kept: list[Kept]
    caches: list[Cache]
    links: dict[str, str]  # on the way to those, with their targets
    copies: list[StandIn]  # files that are put there
    covers: list[StandIn]  # over files that would otherwise be shown
    secrets: list[str]
    git_system: bytes  # git's settings, where a root shows the user's own file in the copy's place
    git_excludes: bytes
    git_attributes: bytes
    leaves_unsigned: bool  # whether the user's git signs commits, and a command's cannot
    with_logins: dict[str, Sifted]  # by the copy's path
    root_files: list[str]  # where the user's settings name certificate authorities
