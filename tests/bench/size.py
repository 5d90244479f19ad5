"""Lookups, creates and start-ups in a volume of one tree, of ten, and of one huge directory."""

from __future__ import annotations

import os
import random
import statistics
import tarfile
import time
from pathlib import Path

from harness import MIB, Cluster, Site, answers, is_mounted
from measure import anonymous_memory, drain, kernel_tree, report, shell, timed

CALLS = 5_000
ROUNDS = 5
FLAT_FILES = 1_000_000


def unpack(site: Site, archive: Path, copies: int, names: list[str]) -> list[str]:
    for copy in range(copies):
        (site / str(copy)).mkdir()
        shell("tar", "xf", archive, "-C", site / str(copy))
    return [f"{copy}/{name}" for copy in range(copies) for name in names]


def fill_directory(site: Site) -> list[str]:
    (site / "flat").mkdir()
    names = [f"flat/{number}" for number in range(FLAT_FILES)]
    for name in names:
        os.mknod(site / name)
    return names


def start_up(site: Site) -> None:
    """Looks far more often than `Site.start` does."""
    process = site.launch()
    while not (is_mounted(site.mount) and answers(site.mount)):
        assert process.poll() is None, site.log()
        time.sleep(0.0005)


def one_round(site: Site, names: list[str], seed: int) -> tuple[float, float, float]:
    """The seconds that one start-up, one lookup and one create take."""
    site.stop()
    start = timed(lambda: start_up(site))
    paths = [site / name for name in random.Random(seed).sample(names, CALLS)]
    for path in paths:
        path.parent.lstat()  # Leaves one lookup a path to the daemon.
    lookup = timed(lambda: [path.lstat() for path in paths]) / CALLS
    create = timed(lambda: [os.mknod(f"{path}.{seed}") for path in paths]) / CALLS
    drain(site)
    return start, lookup, create


def run(cluster: Cluster) -> None:
    archive = kernel_tree(cluster.root).archive
    with tarfile.open(archive) as listing:
        names = [member.name for member in listing if member.isfile()]
    fills = {
        "one tree": lambda site: unpack(site, archive, 1, names),
        "ten trees": lambda site: unpack(site, archive, 10, names),
        "a million files in one directory": fill_directory,
    }
    volumes = {}
    for label, fill in fills.items():
        site = cluster.found(f"volume{len(volumes)}")
        with anonymous_memory(site.pid) as memory:
            volumes[label] = site, fill(site)
            drain(site)
        report(f"{label}: peak anonymous memory", f"{max(memory.samples) / MIB:.0f} MiB")

    rounds = [[one_round(*volume, seed) for volume in volumes.values()] for seed in range(ROUNDS)]
    for label, results in zip(volumes, zip(*rounds, strict=True), strict=True):
        start, lookup, create = map(statistics.median, zip(*results, strict=True))
        report(
            f"{label}: start-up, lookup, create",
            f"{start * 1e3:.1f} ms, {lookup * 1e6:.0f} µs, {create * 1e6:.0f} µs",
        )
