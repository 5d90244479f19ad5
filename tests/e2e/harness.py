"""Real daemons, mounts and links on loopback. The fixtures in conftest.py hand these out."""

from __future__ import annotations

import hashlib
import json
import multiprocessing
import os
import random
import signal
import socket
import stat
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PATCHFS_BIN", REPOSITORY / "build" / "bin")).resolve()
PATIENCE_SECONDS = 60
KIB = 1024
MIB = 1024 * KIB

T = TypeVar("T")
Argument = str | bytes | int | Path


def wait_until(
    condition: Callable[[], T],
    what: str,
    seconds: float = PATIENCE_SECONDS,
    pause_seconds: float = 0.02,
) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause_seconds)
    return value


@contextmanager
def processes(count: int, target: Callable[[int], None]) -> Iterator[list[BaseProcess]]:
    """Forks, each with its number. Any that are left at the end are killed."""
    forks = multiprocessing.get_context("fork")
    started: list[BaseProcess] = [forks.Process(target=target, args=(n,)) for n in range(count)]
    for process in started:
        process.start()
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.join()


_given_ports: set[int] = set()


def free_address() -> str:
    """A loopback HOST:PORT, below the ports that the kernel gives to outgoing connections."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given_ports:
            _given_ports.add(port)
            return f"127.0.0.1:{port}"


def command(program: str, *arguments: Argument) -> list[str | bytes]:
    return [str(BIN / program), *(a if isinstance(a, bytes) else str(a) for a in arguments)]


def run(program: str, *arguments: Argument, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs one of the project's programs to its end, whatever its exit code."""
    return subprocess.run(
        command(program, *arguments),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=10 * PATIENCE_SECONDS,
        check=False,
    )


def sitectl(*arguments: Argument, stdin: str = "") -> str:
    """Runs a command that must succeed, and returns its output."""
    done = run("sitectl", *arguments, stdin=stdin)
    assert done.returncode == 0, f"sitectl {arguments[0]} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def failure_of(*arguments: Argument) -> str:
    """Runs a command that must fail with 1, and returns what it said."""
    done = run("sitectl", *arguments)
    assert done.returncode == 1, f"sitectl {arguments[0]} gave {done.returncode}:\n{done.stderr}"
    return done.stderr


def is_mounted(path: Path) -> bool:
    """Does not touch `path`, so it also finds the mount of a dead daemon."""
    field = os.fsencode(path).replace(b"\\", b"\\134").replace(b" ", b"\\040")
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return any(line.split(b" ")[4] == field for line in lines)


def answers(path: Path) -> bool:
    """False for the mount of a dead daemon, on which the kernel may still answer a stat."""
    try:
        os.statvfs(path)
    except OSError:
        return False
    return True


class Entry(NamedTuple):
    """All that a mount shows of one name."""

    inode: int
    mode: int
    uid: int
    gid: int
    links: int
    device: int
    size: int
    atime_ns: int
    mtime_ns: int
    ctime_ns: int
    content: str | None  # A file's hash, or a symlink's target.
    xattrs: dict[str, bytes]


def describe(path: Path) -> Entry:
    found = path.lstat()
    content = None
    if stat.S_ISREG(found.st_mode):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha1").hexdigest()
    elif stat.S_ISLNK(found.st_mode):
        content = os.readlink(path)
    names = os.listxattr(path, follow_symlinks=False)
    return Entry(
        found.st_ino,
        found.st_mode,
        found.st_uid,
        found.st_gid,
        found.st_nlink,
        found.st_rdev,
        found.st_size,
        found.st_atime_ns,
        found.st_mtime_ns,
        found.st_ctime_ns,
        content,
        {name: os.getxattr(path, name, follow_symlinks=False) for name in names},
    )


def snapshot(root: Path) -> dict[str, Entry]:
    """The names, bytes and attributes of `root` (as ".") and of all below it."""
    entries = {}
    pending = [root]
    while pending:
        path = pending.pop()
        entry = entries[str(path.relative_to(root))] = describe(path)
        if stat.S_ISDIR(entry.mode):
            pending.extend(path.iterdir())
    return entries


def assert_same_trees(*sites: Site) -> None:
    first = snapshot(sites[0].mount)
    for site in sites[1:]:
        assert snapshot(site.mount) == first, f"{site.name} differs from {sites[0].name}"


def converge(*sites: Site) -> None:
    """Delivers what each site has written, then compares their trees."""
    for site in sites:
        site.sync()
    assert_same_trees(*sites)


def wait_until_connected(started: Site, peer: Site) -> None:
    """A daemon mounts before it has met its peers, and they do not meet at the same moment."""
    # In this order, since until then `peer` may speak of the connection of an earlier process.
    wait_until(
        lambda: started.peer(peer.name)["connected"] and peer.peer(started.name)["connected"],
        f"{started.name} and {peer.name} to meet",
    )


class Link:
    """A `patchfs-sim link` in front of `target`. Whoever dials `address` crosses it."""

    def __init__(self, target: str, delay: str, rate: str) -> None:
        self.address = free_address()
        shape = ["--delay", delay, "--rate", rate]
        self.process = subprocess.Popen(
            command("patchfs-sim", "link", "--listen", self.address, "--to", target, *shape),
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._read_line().startswith("ready")

    def cut(self) -> None:
        self._signal(signal.SIGUSR1)

    def heal(self) -> None:
        self._signal(signal.SIGUSR2)

    def relayed_bytes(self) -> int:
        """So far, in both directions together."""
        return sum(self.bytes_each_way())

    def bytes_each_way(self) -> list[int]:
        """Towards the target, and back."""
        return [int(word.split("=")[1]) for word in self._signal(signal.SIGHUP).split()[1:]]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _signal(self, number: int) -> str:
        self.process.send_signal(number)
        return self._read_line()

    def _read_line(self) -> str:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        assert line, "the link has ended"
        return line


class Site:
    """One node: its state directory, its mount point and, while it runs, its daemon."""

    def __init__(self, root: Path, name: str, state: Path | None = None) -> None:
        self.name = name
        self.state = state or root / f"{name}.state"
        self.mount = root / name
        self.log_path = root / f"{name}.log"
        self.address: str | None = None  # Where it listens.
        self.link: Link | None = None  # Through which others dial it.
        self.process: subprocess.Popen[bytes] | None = None
        self.mount.mkdir()
        self.log_path.touch()

    def __truediv__(self, path: str) -> Path:
        return self.mount / path

    @property
    def pid(self) -> int:
        assert self.process is not None
        return self.process.pid

    def launch(self, *, mount: bool = True) -> subprocess.Popen[bytes]:
        """Starts the daemon, and does not wait for it."""
        assert self.process is None
        with self.log_path.open("ab") as log:
            arguments = [self.state, self.mount] if mount else [self.state]
            self.process = subprocess.Popen(command("patchfsd", *arguments), stderr=log)
        return self.process

    def start(self, *, mount: bool = True) -> None:
        process = self.launch(mount=mount)

        def is_up() -> bool:
            assert process.poll() is None, f"the daemon of {self.name} ended:\n{self.log()}"
            if mount:
                # The first rules out a stale mount, but the bare directory answers too.
                return answers(self.mount) and is_mounted(self.mount) and answers(self.mount)
            return run("sitectl", "status", self.state).returncode == 0

        wait_until(is_up, f"the daemon of {self.name}")

    def wait(self) -> int:
        """Waits for the daemon to end, and returns its exit code."""
        assert self.process is not None
        code = self.process.wait(PATIENCE_SECONDS)
        self.process = None
        return code

    def stop(self) -> None:
        assert self.process is not None
        self.process.terminate()
        code = self.wait()
        assert code == 0, f"the daemon of {self.name} exited with {code}:\n{self.log()}"
        assert not is_mounted(self.mount)

    def kill(self) -> None:
        """As `kill -9`, which leaves a stale mount."""
        assert self.process is not None
        self.process.kill()
        self.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def invite(self, *options: Argument) -> str:
        return sitectl("invite", self.state, *options).strip()

    def sync(self) -> None:
        sitectl("sync", self.state, "--all", "--timeout", PATIENCE_SECONDS)

    def status(self) -> dict[str, Any]:
        return json.loads(sitectl("status", self.state, "--json"))

    def peer(self, name: str) -> dict[str, Any]:
        return next(peer for peer in self.status()["peers"] if peer["name"] == name)

    def wait_until_at_rest(
        self, seconds: float = PATIENCE_SECONDS, pause_seconds: float = 0.02
    ) -> None:
        def is_at_rest() -> bool:
            return not any(map(self.status().get, ["queue_patches", "kept_patches"]))

        wait_until(is_at_rest, f"{self.name} to let go of every patch", seconds, pause_seconds)

    def conflicts(self) -> list[dict[str, Any]]:
        return json.loads(sitectl("conflicts", self.state, "--json"))

    def wait_until_drained(self) -> None:
        wait_until(lambda: self.status()["queue_patches"] == 0, f"{self.name}'s queue to drain")

    def segment_files(self) -> list[Path]:
        return sorted(path for path in (self.state / "segments").rglob("*") if path.is_file())

    def cache(self) -> dict[str, Any]:
        return self.status()["cache"]

    def segment_bytes(self) -> int:
        total = 0
        for path in self.segment_files():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def close(self) -> None:
        """Leaves no process and no mount, whatever has happened."""
        if self.process is not None:
            self.kill()
        if is_mounted(self.mount):
            subprocess.run(["fusermount3", "-u", "-z", self.mount], check=True)


class Cluster:
    """Makes sites below `root`, and cleans up after them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sites: list[Site] = []
        self.links: list[Link] = []

    def site(self, name: str, state: Path | None = None) -> Site:
        """A site that has no state directory yet."""
        self.sites.append(Site(self.root, name, state))
        return self.sites[-1]

    def listen(self, site: Site, delay: str | None = None, rate: str = "0") -> list[str]:
        """The options that give `site` a port and, with a one-way `delay`, a link before it."""
        site.address = free_address()
        if delay is None:
            return ["--listen", site.address]
        site.link = Link(site.address, delay, rate)
        self.links.append(site.link)
        return ["--listen", site.address, "--advertise", site.link.address]

    def found(
        self, name: str, *, delay: str | None = None, rate: str = "0", state: Path | None = None
    ) -> Site:
        """The first site of a new volume, mounted."""
        site = self.site(name, state)
        sitectl("init", site.state, "--site", name, *self.listen(site, delay, rate))
        site.start()
        return site

    def join(
        self,
        name: str,
        sponsor: Site,
        *,
        at: str | None = None,
        listen: bool = False,
        delay: str | None = None,
        rate: str = "0",
        keyless: bool = False,
        cache: str | None = None,
        state: Path | None = None,
    ) -> Site:
        """Another node, running. Unless it listens, cutting the others' links isolates it."""
        site = self.site(name, state)
        options = self.listen(site, delay, rate) if listen or delay else []
        options += ["--cache-size", cache] if cache else []
        token = sponsor.invite(*(["--keyless"] if keyless else ["--cache"] if cache else []))
        sitectl("join", site.state, token, "--site", at or name, "--name", name, *options)
        site.start(mount=not keyless)
        return site

    def pair(self, delay: str = "0", rate: str = "0", cache: str | None = None) -> Pair:
        oslo = self.found("oslo", delay=delay, rate=rate)
        assert oslo.link is not None
        lima = self.join("lima", oslo, cache=cache)
        wait_until_connected(lima, oslo)
        return Pair(oslo, lima, oslo.link)

    def kill_daemons(self) -> None:
        """From any thread. It makes each call that hangs on a mount fail."""
        for site in self.sites:
            if (process := site.process) is not None:
                process.kill()

    def close(self) -> None:
        """Fails if a daemon that should be running has died, or does not stop cleanly."""
        try:
            for site in self.sites:
                if site.process is not None:
                    site.stop()
        finally:
            for site in self.sites:
                site.close()
            for link in self.links:
                link.close()


class Pair(NamedTuple):
    """Two mounted sites of one volume, and the only link between them."""

    oslo: Site
    lima: Site
    link: Link
