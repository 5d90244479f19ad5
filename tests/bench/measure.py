"""What the benchmarks share: clocks, memory, the real tree, and the table that they print."""

from __future__ import annotations

import hashlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import MIB, Site, is_mounted, sitectl, wait_until

HOUR = 3600
KERNEL_ARCHIVE = Path("/usr/src/linux-source-6.1.tar.xz")
GO_SOURCE = Path("/usr/share/go-1.19")


class Wan(NamedTuple):
    round_trip_ms: int
    mbit: int

    @property
    def delay(self) -> str:
        return f"{self.round_trip_ms // 2}ms"

    @property
    def rate(self) -> str:
        return f"{self.mbit}mbit"

    @property
    def bytes_per_second(self) -> float:
        return self.mbit * 1e6 / 8

    def __str__(self) -> str:
        return f"{self.round_trip_ms} ms and {self.mbit:,} Mbit/s"


def report(what: str, value: str) -> None:
    print(f"{what:<66} {value}", flush=True)


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def shell(*arguments: str | Path) -> None:
    subprocess.run(arguments, check=True)


def output_of(*arguments: str | Path) -> bytes:
    done = subprocess.run(arguments, check=False, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_through(path: Path) -> float:
    buffer = bytearray(MIB)
    began = time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - began


def digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").digest()


def sync(site: Site) -> None:
    sitectl("sync", site.state, "--all", "--timeout", HOUR)


def drain(*sites: Site) -> None:
    for site in sites:
        site.wait_until_at_rest(HOUR, pause_seconds=0.2)


@contextmanager
def running(folder: Path, *arguments: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        (folder / "output.log").open("ab") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log, cwd=folder) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def mounted(path: Path, *arguments: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program that mounts on `path`."""
    path.mkdir()
    with running(path.parent, *arguments) as process:
        wait_until(lambda: is_mounted(path), f"{arguments[0]} to mount")
        try:
            yield process
        finally:
            shell("fusermount3", "-u", "-z", path)


class Tree:
    """A real tree in an archive without compression, so that xz is not what gets measured."""

    def __init__(self, name: str, archive: Path) -> None:
        self.name, self.archive = name, archive
        paths = subprocess.check_output(["tar", "-tf", archive]).splitlines()
        self.top = os.fsdecode(paths[0]).rstrip("/")
        self.entries = len(paths)

    def compare(self, folder: Path, top: str | None = None, *, times: bool = True) -> None:
        rename = f"--transform=s,^{self.top},{top or self.top},S"
        command = ["tar", "--compare", "-f", self.archive, "-C", folder, rename]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        findings = (done.stdout + done.stderr).splitlines()
        findings = [line for line in findings if times or not line.endswith("Mod time differs")]
        assert done.returncode <= 1 and not findings, findings[:10]


def kernel_tree(directory: Path) -> Tree:
    archive = directory / "linux.tar"
    with archive.open("wb") as file:
        subprocess.run(["xz", "--decompress", "--stdout", KERNEL_ARCHIVE], stdout=file, check=True)
    return Tree("Linux", archive)


def go_tree(directory: Path) -> Tree:
    shell("tar", "-cf", directory / "go.tar", "--sort=name", "-C", GO_SOURCE.parent, GO_SOURCE.name)
    return Tree("Go", directory / "go.tar")


def warm(path: Path) -> None:
    """Has it in the page cache, and nothing waiting for the disk."""
    os.sync()
    shell("dd", f"if={path}", "of=/dev/null", "bs=1M", "status=none")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Sampler:
    """Calls `sample` again and again on a thread, within a `with`, and keeps the results."""

    def __init__(self, sample: Callable[[], float], pause_seconds: float) -> None:
        self.samples: list[float] = []
        self._done = threading.Event()

        def loop() -> None:
            while not self._done.wait(pause_seconds):
                self.samples.append(sample())

        self._thread = threading.Thread(target=loop)

    def __enter__(self) -> Sampler:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()


def anonymous_memory(pid: int) -> Sampler:
    """In bytes."""

    def sample() -> float:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024

    return Sampler(sample, 0.05)
