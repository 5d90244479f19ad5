"""Reading under a million unretired patches, beside the same files with none."""

from __future__ import annotations

import os
import statistics

from harness import MIB, Cluster, Site
from measure import anonymous_memory, drain, report, shell, timed

DIRECTORIES = 100
FILES = 200  # In each.
PATCHES = 1_000_000
ROUNDS = 5


def fill(site: Site) -> None:
    """Rewrites every file in turn, so that the queue holds many versions of all that is read."""
    paths = [site / f"{d}/{f}" for d in range(DIRECTORIES) for f in range(FILES)]
    for directory in range(DIRECTORIES):
        (site / str(directory)).mkdir()
    for number in range(PATCHES):
        descriptor = os.open(paths[number % len(paths)], os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, f"{number:9}\n".encode() * 400)
        os.close(descriptor)


def read_cold(site: Site) -> float:
    """After a restart, so that the kernel has cached nothing of the mount."""
    site.restart()
    return timed(lambda: shell("sh", "-c", f"tar c -C '{site.mount}' . | wc -c >/dev/null"))


def run(cluster: Cluster) -> None:
    alone = cluster.found("alone")
    queued = cluster.found("queued")
    cluster.join("away", queued).stop()
    fill(alone)
    with anonymous_memory(queued.pid) as memory:
        fill(queued)
    drain(alone)
    report("unretired patches", f"{queued.status()['queue_patches']:,}")
    report("peak anonymous memory while making them", f"{max(memory.samples) / MIB:.0f} MiB")
    rounds = [(read_cold(alone), read_cold(queued)) for _ in range(ROUNDS)]
    without, under = (statistics.median(times) for times in zip(*rounds, strict=True))
    report(
        f"reading {DIRECTORIES * FILES:,} files with none, under them",
        f"{without:.2f} s, {under:.2f} s",
    )
    report("ratio", f"{under / without:.2f}")
