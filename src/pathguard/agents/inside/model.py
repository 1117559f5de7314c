"""The terms in which a profile describes an agent.

A path starts with the label of one of the agent's folders, or with `~`. A route is the way to a value in a
document: its keys, with dots between them. Fields that match routes are regular expressions.
"""

from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple


class AgentError(ValueError):
    """The agent cannot be started."""


class Folder(NamedTuple):
    variable: str  # that moves it
    usual: str  # where that variable points otherwise
    below: str = ""


class Service(NamedTuple):
    """A model's API."""

    host: str
    keys: tuple[str, ...] = ()  # the variables that may hold one
    base_url: str = ""  # the variable that names another host
    routes: str = ""  # in the agent's files, where a key may be
    name: str = ""  # of the provider by which the settings can name another host
    headers: str = ""  # the variable that holds more of them, one a line


class Lock(Enum):
    """How the agent itself keeps two refreshes apart. Each value is a name beside the login file."""

    FOLDER = ".oauth_refresh.lock"
    FLOCK = "auth.lock"


class OAuth(NamedTuple):
    service: Service
    token_url: str
    access: str  # this and the following are routes
    refresh: str
    identity: str = ""
    expiry: str = ""  # in milliseconds since the epoch
    refreshed: str = ""  # a date and time
    scope: str = ""
    lock: Lock | None = None
    more_hosts: tuple[str, ...] = ()  # that are shown the access token
    minting: str = ""  # in a path on the service's host, where the login could be traded for a key


class File(NamedTuple):
    """Settings or a login, in JSON or TOML. The copy inside is written anew at each start."""

    path: str
    otherwise: str = ""  # where it is while its folder's variable is not set
    is_login: bool = False
    is_users: bool = True  # and not a plugin's
    oauth: OAuth | None = None
    left_out: str = ""
    by_project: str | None = None  # the route of a table with an entry for each of the user's projects
    remembered: str = ""  # what the user answered inside, which holds unless their own file says otherwise
    forced: Mapping[str, str | bool] = MappingProxyType({})
    providers: str = ""  # the tables that name a model's host
    variables: str = ""  # the route of a table that sets the agent's own
    key_endings: str = ""  # lists of how each known key ends
    paths: str = ""  # name files or folders that the agent needs
    key: str = ""  # where an exported key is put if the file is empty, since the agent would ask for a login
    helper: str = ""  # the route of a command that prints a key
    keyring: str = ""  # matches `route=value` if the login is kept elsewhere


class Flag(NamedTuple):
    """Gives settings that outrank every file's, as JSON or by a file's path. Only the last one counts."""

    name: str
    file: File  # says how to treat them. No copy is written


class History(Enum):
    """How the host's files of one project are found."""

    NAMED_FOR_THE_PATH = auto()
    LISTED_IN_PROJECTS_JSON = auto()
    FIRST_LINE_HAS_THE_PATH = auto()


class Resuming(NamedTuple):
    """The agent's arguments for going on with a conversation."""

    latest: str
    by_id: str = ""  # before a UUID, as the agent prints them when it ends


class Profile(NamedTuple):
    name: str  # also its program's
    title: str
    package: str  # in npm
    login_command: str
    folders: Mapping[str, Folder]
    shown: tuple[str, ...]
    files: tuple[File, ...]
    services: tuple[Service, ...]
    history: tuple[History, str] | None  # with the folder to look in
    resuming: Resuming
    passed: str  # matches the names of its variables
    variables: Mapping[str, str]
    arguments: tuple[str, ...] = ()  # before the user's
    settings_flag: Flag | None = None
    env_file: str = ""
    hosts: tuple[str, ...] = ()  # that it needs, and that get no secret
    idle: str = ""  # matches what it tries unasked and works without, which the summary only lists
    free_host: str = ""  # a model that needs no login
    reads_projects_env: bool = False  # for its key
    leaving_the_keyring: str = ""  # the words for what the user has to do before logging in again
    sharing_the_login: str = ""  # the switch by which a provider gets the vendor's key or login
    in_the_project: tuple[str, ...] = ()  # its settings there
    own_sandbox: str = ""  # matches the arguments that would turn that on
