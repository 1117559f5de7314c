"""All that pathguard, the supervisor and the broker say to each other.

To the supervisor go `Prepare`, `Launch`, and then any of `Signal`, `CoverAgain`, FREEZE and KILL. It answers
`Started`, then any of STOPPED, FROZEN, `Read` and `Unanswered`, and last `Ended`, or at any point `Failed`.

To the broker go `Serve`, then any of `Nested` and `Secrets`, and last FINISH. It sends a `Verdict` for each
refusal, answers `Secrets` with those that the command did not make, and ends with FINISHED or `Failed`.
Without namespaces it also takes `Routes` and `CoverAgain`, and sends `Read` and `Unanswered`.
"""

from enum import Enum, auto
from typing import NamedTuple

from pathguard.guard.refusal import Verdict
from pathguard.policy.layers import Layers
from pathguard.policy.pointers import OwnFiles
from pathguard.policy.rulebook import Search
from pathguard.sandbox.linked_caches import LinkedCaches
from pathguard.sandbox.view.standins import StandIn

MAX_REPORTS = 50
MAX_REPORTED_HOSTS = 20
AGENTS_ALLOWANCE = 20  # times either, since an agent is one command all day
MOST_UNANSWERED = 16
OWN_FOLDER = "/run/pathguard"  # inside the namespaces
EXCLUDES = "gitexcludes"  # a file in it


class Word(Enum):
    """The messages that carry nothing but descriptors."""

    SPAWN = auto()  # to the fork server, with the channels of a new supervisor and broker
    LISTENER = auto()  # from the command's process to the broker, with the listener, "/" and its streams
    SOCKET = auto()
    STOPPED = auto()
    FREEZE = auto()
    FROZEN = auto()
    KILL = auto()
    FINISH = auto()
    FINISHED = auto()


class MountType(Enum):
    READ_ONLY = auto()
    WRITABLE = auto()
    SPECIAL = auto()  # a device, a folder of them, or a socket
    CACHE = auto()  # copy-on-write
    LOCKABLE = auto()  # a writable root, in which names can be locked
    TMPFS = auto()
    SCAFFOLD = auto()  # a tmpfs that is made read-only once the mounts below it are in place
    SYMLINK = auto()


class Mount(NamedTuple):
    path: str
    type: MountType
    source: str = ""  # the host's path, a link's target, or a tmpfs's size


class CoverType(Enum):
    EMPTY = auto()
    UNREADABLE = auto()
    STAND_IN = auto()
    LOCK = auto()
    UNLOCK = auto()


class Cover(NamedTuple):
    """A mount over one name."""

    path: str
    type: CoverType


class Caches(NamedTuple):
    """How the host's caches are shown. Each goes by its path on the host."""

    home: str
    layers: str  # the folder that holds what commands have changed
    register: str  # the folder by which running commands are found
    private: dict[str, str]  # what commands used before the host had that cache
    instead: dict[str, list[str]]  # what to show read-only, if there can be no overlay


class SharedOverlays(NamedTuple):
    """From one supervisor to another, with a mount for each cache."""

    sources: list[str]


class MountPlan(NamedTuple):
    mounts: list[Mount]
    caches: Caches
    files: dict[str, bytes]  # for the sandbox's own folder
    copies: list[StandIn]  # to be put where nothing is yet
    stand_ins: list[StandIn]  # for the covers
    resolver_file: str
    covers: list[Cover]
    listen_on: list[tuple[str, int]]


class LandlockPlan(NamedTuple):
    abi: int
    readable: list[str]
    writable: list[str]
    hidden: list[str]
    opens_network: bool
    devices: list[str]
    watched: dict[str, str]  # files, each with the path by which its reading is told
    traps_every_open: bool
    shares_memory: bool  # the host's /dev/shm, where no broker can give the command its own
    listable: tuple[str, ...] = ()  # folders whose names alone can be read


class Limits(NamedTuple):
    memory: int | None
    processes: int | None
    file_size: int | None


class Limit(Enum):
    """Each value is the policy's key."""

    MEMORY = "memory"
    PROCESSES = "processes"


class Prepare(NamedTuple):
    """What can be set up before the command is known."""

    bubblewrap: list[str] | None
    register: str  # the folder by which commands find the loopback that they share
    has_broker: bool


class Extra(Enum):
    """The descriptors that may follow the three standard streams."""

    TERMINAL = auto()
    SOCKETS = auto()  # a channel for `SocketWanted`
    INOTIFY = auto()  # only held: whoever closes it last waits on the kernel


class Launch(NamedTuple):
    argv: list[str]
    cwd: str
    environment: dict[str, str]
    limits: Limits
    walls: MountPlan | LandlockPlan
    extras: list[Extra]


class Signal(NamedTuple):
    number: int


class CoverAgain(NamedTuple):
    covers: list[Cover]
    stand_ins: list[StandIn]
    excludes: bytes = b""  # more lines for git's


class Started(NamedTuple):
    """With the sockets on the sandbox's loopback: the proxy's, the resolver's, then the `listening`."""

    first_process: int
    first_address: int
    listening: list[tuple[str, int]]
    unenforced: list[str]


class Read(NamedTuple):
    """The command has opened these stand-ins."""

    paths: list[str]


class Unanswered(NamedTuple):
    """The ports on the sandbox's loopback that refuse connections, each with the address that was tried."""

    ports: dict[int, str]


class SocketWanted(NamedTuple):
    family: int
    type: int


class Ended(NamedTuple):
    returncode: int | None  # None if the supervisor ended it
    limit: Limit | None


class Problem(Enum):
    NO_NAMESPACES = auto()
    NO_LISTENER = auto()
    TREE_CHANGED = auto()
    HELPER_DIED = auto()
    OTHER = auto()


class Failed(NamedTuple):
    problem: Problem
    text: str


class Routes(NamedTuple):
    """Where a command without a network of its own may connect, besides its project's listeners."""

    redirect_port: int  # the gateway's, on the host's loopback
    password: bytes
    redirected: set[tuple[str, int]]
    direct: set[tuple[str, int]]


class SharedHost(NamedTuple):
    """What a broker needs to do the work of namespaces."""

    walls: LandlockPlan
    masks: CoverAgain
    own_folder: str  # in place of OWN_FOLDER. It has a folder named "empty"
    routes: Routes | None  # None if the whole network is open
    listeners: str  # the folder by which commands find each other's
    sockets: dict[str, str]  # the granted ones, each with the path that it really has
    enclosure: bytes | None
    caches: LinkedCaches


class OutsideRoots(NamedTuple):
    """What the kernel lets a command change outside the roots."""

    writable: list[str]
    sealed: list[str]  # read-only parts of those
    caches: tuple[str, ...] = ()  # mount points, which their tools expect to be able to remove
    shared_host: SharedHost | None = None

    @property
    def has_mounts(self) -> bool:
        """Then the kernel refuses all else. Landlock lets modes, owners, times and attributes through."""
        return self.shared_host is None


class Journaling(NamedTuple):
    """A broker's order to keep what its command changes."""

    entry: int
    epoch: float  # added to the uptime, it gives the journal's time, which then cannot run backwards


class Serve(NamedTuple):
    layers: Layers
    search: Search | None
    own: OwnFiles  # as the guard found them, whatever the variables say by now
    roots: list[str]  # the policy's, and their git folders outside
    state: str  # the project's
    outside_roots: OutsideRoots
    variables: dict[str, str]  # those that lead to git, its settings and pathguard's own files
    journaling: Journaling | None
    committed: dict[str, tuple[int, int]]  # env files that count as the command's own, while they stay so
    most_reports: int
    is_an_agent: bool


class Nested(NamedTuple):
    """Folders in which a repository or a protected name has appeared."""

    folders: list[str]


class Secrets(NamedTuple):
    """Denied names that have appeared."""

    paths: list[str]
    gone: tuple[str, ...] = ()  # in the answer, those that are no longer there


Message = (
    Word | Prepare | Launch | Signal | CoverAgain | SocketWanted | Ended | Failed | Serve | Nested | Secrets
    | Verdict | Started | Read | Unanswered | SharedOverlays | Routes
)  # fmt: skip
