"""What the benchmarks share: clocks, memory, the real tree, and the table that they print."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from harness import MIB, Site, sitectl, wait_until

HOUR = 3600
KERNEL_ARCHIVE = Path("/usr/src/linux-source-6.1.tar.xz")


def report(what: str, value: str) -> None:
    print(f"{what:<66} {value}", flush=True)


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def shell(*arguments: str | Path) -> None:
    subprocess.run(arguments, check=True)


def sync(site: Site) -> None:
    sitectl("sync", site.state, "--all", "--timeout", HOUR)


def drain(*sites: Site) -> None:
    """Until nothing is queued, and nothing is kept for a peer."""
    for site in sites:

        def is_idle(site: Site = site) -> bool:
            time.sleep(0.2)
            status = site.status()
            return status["queue_patches"] == status["kept_patches"] == 0

        wait_until(is_idle, f"{site.name}'s queue to drain", HOUR)


def unpacked_kernel_archive(directory: Path) -> Path:
    """Without its compression, so that xz is not what gets measured."""
    archive = directory / "linux.tar"
    with archive.open("wb") as file:
        subprocess.run(["xz", "--decompress", "--stdout", KERNEL_ARCHIVE], stdout=file, check=True)
    return archive


def cpu_seconds(site: Site) -> float:
    assert site.process is not None
    fields = Path(f"/proc/{site.process.pid}/stat").read_text().rpartition(")")[2].split()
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


def anonymous_memory(site: Site) -> Sampler:
    """In MiB, across restarts."""

    def sample() -> float:
        process = site.process
        try:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines() if process else []
        except OSError:
            return 0
        return (
            sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / MIB
        )

    return Sampler(sample, 0.02)
