"""A real tree crosses a slow link, comes back edited, and survives a restart."""

from __future__ import annotations

import subprocess
import time

from harness import MIB, Cluster, assert_same_trees, snapshot
from measure import (
    anonymous_memory,
    cpu_seconds,
    drain,
    kernel_tree,
    report,
    shell,
    sync,
    timed,
    warm,
)

TELLTALES = [
    "MAINTAINERS",
    "Makefile",
    "linux-source",
    "SPDX-License",
    "Linus Torvalds",
    "#include",
]


def run(cluster: Cluster) -> None:
    archive = kernel_tree(cluster.root).archive
    warm(archive)
    oslo, lima, link = cluster.pair(delay="40ms", rate="100mbit")
    with anonymous_memory(oslo.pid) as at_oslo, anonymous_memory(lima.pid) as at_lima:
        began = time.perf_counter()
        shell("tar", "xf", archive, "-C", oslo.mount)
        report("tar x at A", f"{time.perf_counter() - began:.1f} s")
        sync(oslo)
        report("from its start until sync returns", f"{time.perf_counter() - began:.1f} s")
        drain(oslo, lima)
        report("until both queues are empty", f"{time.perf_counter() - began:.1f} s")
        report("on the wire, both ways", f"{link.relayed_bytes() / 1e6:.0f} MB")
        report(
            "CPU time of A, of B", f"{cpu_seconds(oslo.pid):.0f} s, {cpu_seconds(lima.pid):.0f} s"
        )
        seconds = timed(lambda: shell("tar", "--compare", "-f", archive, "-C", lima.mount))
        report("B compared with the archive", f"{seconds:.1f} s")

        top = lima / "linux-source-6.1"
        with (top / "MAINTAINERS").open("r+b") as file:
            file.seek(100_000)
            file.write(b"edited at B")
        (top / "drivers").rename(top / "hardware")
        shell("rm", "-rf", top / "Documentation")
        (top / "Makefile").chmod(0o600)
        report("edits at B reach A", f"{timed(lambda: sync(lima)):.1f} s")
    before = snapshot(lima.mount)

    for site in (oslo, lima):
        site.stop()
    report("both start again", f"{timed(lambda: [oslo.start(), lima.start()]):.2f} s")
    assert snapshot(oslo.mount) == before
    assert_same_trees(oslo, lima)
    drain(oslo, lima)
    peaks = f"{max(at_oslo.samples) / MIB:.0f} MiB, {max(at_lima.samples) / MIB:.0f} MiB"
    report("peak anonymous memory of A, of B", peaks)

    patterns = [word for telltale in TELLTALES for word in ("-e", telltale)]
    grep = ["grep", "-rlaF", "--devices=skip", *patterns, oslo.state, lima.state]
    assert subprocess.run(grep, check=False).returncode == 1, "a state directory has plain text"
    usage = subprocess.check_output(["du", "-sm", oslo.state, lima.state], text=True)
    report("state directory of A, of B", ", ".join(f"{size} MiB" for size in usage.split()[::2]))
