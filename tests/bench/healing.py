"""What it costs to merge two sides of a partition, at two lengths."""

from __future__ import annotations

import itertools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from harness import MIB, Cluster, Site, wait_until
from measure import Sampler, anonymous_memory, cpu_seconds, report, sync, timed

SIZES = 10_000, 100_000
ROUNDS = 3


def put(path: Path, flags: int, line: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | flags)
    os.write(descriptor, line)
    os.fstat(descriptor)
    os.close(descriptor)


# Each makes one patch.
def disjoint(site: Site, number: int) -> None:
    os.mknod(site / f"{site.name}/{number}")


def appending(site: Site, number: int) -> None:
    put(site / "shared", os.O_APPEND, f"{site.name} {number}\n".encode())


def rewriting(site: Site, number: int) -> None:
    put(site / "shared", 0, f"{site.name} {number:9}\n".encode())


def check(work: Callable[[Site, int], None], site: Site, patches: int) -> None:
    if work is disjoint:
        assert [len(os.listdir(site / name)) for name in ("oslo", "lima")] == [patches] * 2
    elif work is appending:
        assert len(set((site / "shared").read_bytes().splitlines())) == 2 * patches
    else:
        found = sorted(path.read_text().split() for path in site.mount.glob("shared*"))
        assert found == [[name, str(patches - 1)] for name in ("lima", "oslo")]


def merge(root: Path, work: Callable[[Site, int], None], patches: int) -> float:
    root.mkdir()
    cluster = Cluster(root)
    try:
        oslo, lima, link = cluster.pair()
        (oslo / "shared").touch()
        for site in (oslo, lima):
            (oslo / site.name).mkdir()
        (oslo / "probe").mkdir()
        sync(oslo)
        link.cut()
        # In turns, so that each side's patches land all through the other's.
        for number in range(patches):
            work(oslo, number)
            work(lima, number)
        wait_until(lambda: not oslo.status()["peers"][0]["connected"], "the cut to be noticed")
        made = min(site.status()["queue_patches"] for site in (oslo, lima))
        assert made >= 0.99 * patches, f"only {made} patches were made"

        names = itertools.count()
        probe = Sampler(lambda: timed(lambda: (oslo / f"probe/{next(names)}").exists()), 0.002)
        cpu_before = cpu_seconds(oslo.pid) + cpu_seconds(lima.pid)
        idle_bytes = link.relayed_bytes()
        link.heal()
        # The wait for the next dial would flatter the ratio, so the clock starts when data flows.
        wait_until(lambda: link.relayed_bytes() > idle_bytes + 10_000, "the first batch")
        began = time.perf_counter()
        with probe, anonymous_memory(oslo.pid) as memory:
            sync(oslo)
            sync(lima)
        seconds = time.perf_counter() - began
        cpu = cpu_seconds(oslo.pid) + cpu_seconds(lima.pid) - cpu_before
        report(
            f"{work.__name__}, {patches:,} patches a side",
            f"{seconds:.2f} s, CPU {cpu:.2f} s, slowest call {max(probe.samples) * 1000:.0f} ms, "
            f"{max(memory.samples) / MIB:.0f} MiB",
        )
        for site in (oslo, lima):
            check(work, site, patches)
        return seconds
    finally:
        cluster.close()


def run(cluster: Cluster) -> None:
    for work in (disjoint, appending, rewriting):
        rounds = [
            [merge(cluster.root / f"{work.__name__}{turn}-{size}", work, size) for size in SIZES]
            for turn in range(ROUNDS)
        ]
        short, long = map(statistics.median, zip(*rounds, strict=True))
        report(
            f"{work.__name__}, medians", f"{short:.2f} s, {long:.2f} s, {long / short:.1f} times"
        )
