"""A supervisor's life."""

import fcntl
import os
import select
import signal
import sys
import termios
import time

from pathguard.guard.beneath import Changed
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.protocol import (
    EXCLUDES,
    CoverAgain,
    Ended,
    Extra,
    Failed,
    LandlockPlan,
    Launch,
    Limit,
    Message,
    MountPlan,
    Prepare,
    Problem,
    Read,
    Signal,
    Started,
    Word,
)
from pathguard.sandbox.supervisor import child, landlock, limits, loopback, processes, seccomp
from pathguard.sandbox.supervisor.handshakes import Handshakes
from pathguard.sandbox.supervisor.namespaces import Namespaces, NoNamespaces
from pathguard.sandbox.supervisor.prefault import prefault_if_idle
from pathguard.sandbox.view.inotify import Openings
from pathguard.sandbox.view.standins import StandIn

_FILTER = seccomp.program()


class Supervisor:
    def __init__(self, channel: Channel, broker: Channel | None) -> None:
        self._channel = channel
        self._broker = broker
        self._namespaces: Namespaces | None = None
        self._handshakes: Handshakes | None = None
        self._readings: Openings | None = None
        self._command = 0
        self._frozen: list[int] = []
        self._status: int | None = None

    def run(self) -> None:
        sys.meta_path.clear()
        report: Message | None
        try:
            report = self._run_command()
        except NoNamespaces as error:
            report = Failed(Problem.NO_NAMESPACES, str(error))
        except Changed:
            report = Failed(Problem.TREE_CHANGED, "the project kept changing")
        except EOFError:
            report = None
        except Exception as error:
            report = Failed(Problem.OTHER, str(error) or type(error).__name__)
        if self._namespaces:
            self._namespaces.close()
        else:
            processes.end_descendants()
        if report:
            self._channel.send(report)
        processes.outlive_children()  # bubblewrap ends a moment after its namespaces

    def _run_command(self) -> Ended | Failed:
        preparation, _ = self._channel.expect(Prepare)
        if preparation.bubblewrap:
            self._namespaces = Namespaces(preparation.register)
            self._namespaces.create(preparation.bubblewrap, _FILTER)
            self._handshakes = Handshakes()
        prefault_if_idle(self._channel)
        launch, descriptors = self._channel.expect(Launch)
        extras = dict(zip(launch.extras, descriptors[3:], strict=True))
        started, sockets = Started(0, 0, [], []), []
        if isinstance(launch.walls, MountPlan):
            gateway = loopback.GatewaySockets(launch.walls.listen_on)
            started, sockets = self._build(launch.walls, gateway), gateway.sockets
            launch = launch._replace(environment=gateway.variables | launch.environment)
        for file, path in launch.walls.watched.items() if isinstance(launch.walls, LandlockPlan) else ():
            self._watch(None, file, path)
        if failure := self._start(launch, descriptors[:3], extras.get(Extra.TERMINAL)):
            return failure
        self._channel.send(started, [each.fileno() for each in sockets])
        for each in sockets:
            each.close()
        watchdog = limits.Watchdog(*launch.limits[:2], whole_proc=bool(self._namespaces))
        limit = self._supervise(watchdog, Channel(extras[Extra.SOCKETS]) if Extra.SOCKETS in extras else None)
        self._tell_news()
        return Ended(self._status, limit)

    def _build(self, plan: MountPlan, gateway: loopback.GatewaySockets) -> Started:
        assert self._namespaces
        assert self._handshakes
        self._namespaces.enter(plan, StandIn(plan.resolver_file, gateway.resolv_conf), self._watch)
        self._handshakes.forget()
        gaps = []
        if self._namespaces.overlays and (failure := self._namespaces.overlays.failure):
            gaps.append(
                f"the host's package caches are not shown, since no overlay can be mounted ({failure})"
            )
        if self._readings and not self._readings.is_complete:
            gaps.append("inotify is used up, so the reading of an env file or of settings goes unreported")
        return Started(self._namespaces.first_process, gateway.first_address, list(gateway.listening), gaps)

    def _watch(self, folder: int | None, name: str, path: str) -> None:
        self._readings = self._readings or Openings()
        if folder is not None:
            os.fchdir(folder)  # inotify takes no descriptor, and the sandbox's /proc lacks this process
        self._readings.watch(name, path)
        os.chdir("/")

    def _tell_news(self) -> None:
        if self._readings and (paths := self._readings.opened()):
            self._channel.send(Read(paths))
        # While the command is frozen, so is pathguard, and other commands' news would fill the channel.
        if self._handshakes and (unanswered := self._handshakes.news()) and not self._frozen:
            self._channel.send(unanswered)

    def _start(self, launch: Launch, stdio: list[int], terminal: int | None) -> Failed | None:
        if terminal is not None:
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        complaints, complain = Channel.pair()
        self._command = os.fork()
        if not self._command:
            try:
                child.take_stdio(stdio, terminal)
                self._confine(launch)
                child.execute(launch.argv, launch.environment)
            except BaseException as error:
                problem = Problem.NO_LISTENER if isinstance(error, child.NoListener) else Problem.OTHER
                complain.send(Failed(problem, str(error)[:2000] or "interrupted"))
            finally:
                os._exit(125)
        complain.close()
        for descriptor in stdio:
            os.close(descriptor)
        try:
            return complaints.expect(Failed)[0]
        except EOFError:  # the channel closes on exec
            return None

    def _confine(self, launch: Launch) -> None:
        walls = launch.walls
        if self._namespaces:
            self._namespaces.admit_command()
        limits.apply(launch.limits, own_user_namespace=bool(self._namespaces))
        if isinstance(walls, LandlockPlan):
            ruleset = landlock.ruleset(walls)
        child.drop_privileges()
        os.chdir(launch.cwd)
        sharing = None
        if isinstance(walls, LandlockPlan):
            landlock.restrict(ruleset)
            sharing = seccomp.Sharing(
                bool(self._broker),
                walls.opens_network,
                walls.traps_every_open,
                scopes_signals=walls.abi >= landlock.SCOPES_ABI,
                guards_ioctls=walls.abi >= landlock.IOCTL_DEV_ABI,
            )
        seccomp.install(seccomp.program(sharing=sharing) if sharing else _FILTER)
        if self._broker:
            child.submit_to(self._broker, sharing)

    def _supervise(self, watchdog: limits.Watchdog, sockets: Channel | None) -> Limit | None:
        """Serve pathguard until the command ends. Returns the limit that it went past, if it did."""
        wakeups, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        overlays = self._namespaces.overlays if self._namespaces else None
        sources = [self._channel.fileno(), wakeups, *([sockets.fileno()] if sockets else [])]
        sources += [overlays.listener.fileno()] if overlays else []
        heard = [raw.fileno() for raw in self._handshakes.sockets] if self._handshakes else []
        next_look = time.monotonic()
        while self._reap():
            wait = None if watchdog.interval is None else max(0, next_look - time.monotonic())
            news = heard + (
                [self._readings.descriptor] if self._readings and self._readings.descriptor >= 0 else []
            )
            ready = select.select(sources + news, [], [], wait)[0]
            if overlays and overlays.listener.fileno() in ready:
                overlays.share()
            if not set(news).isdisjoint(ready):
                self._tell_news()
            if sockets and sockets.fileno() in ready:
                loopback.send_socket(sockets)
            if wakeups in ready:
                os.read(wakeups, 4096)
            if self._channel.fileno() in ready:
                if (message := self._channel.receive().message) is Word.KILL:
                    break
                self._obey(message)
            if watchdog.interval is not None and time.monotonic() >= next_look:
                if limit := watchdog.exceeded():
                    return limit
                next_look = time.monotonic() + (watchdog.interval or 0)
        return None

    def _reap(self) -> bool:
        """Collect the children that have changed state, and say whether the command lives on."""
        while self._status is None:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            if not pid:
                return True
            if pid == self._command and os.WIFSTOPPED(status):
                self._channel.send(Word.STOPPED)
            elif pid == self._command:
                self._status = os.waitstatus_to_exitcode(status)
        return False

    def _obey(self, message: Message) -> None:
        match message:
            case Word.FREEZE:
                self._frozen += processes.freeze(whole_proc=bool(self._namespaces))
                self._channel.send(Word.FROZEN)
            case Signal(number):
                if number == signal.SIGCONT:
                    processes.thaw(self._frozen)
                try:
                    os.killpg(os.getpgid(self._command), number)
                except (ProcessLookupError, PermissionError):
                    pass
            case CoverAgain(covers, stand_ins, excludes) if self._namespaces:
                if excludes:
                    self._namespaces.mounts.append_to_own_file(EXCLUDES, excludes)
                self._namespaces.mounts.add_stand_ins(stand_ins)
                self._namespaces.mounts.cover_again(covers)
