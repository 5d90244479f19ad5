"""A cache of a volume that holds the kernel tree, over 80 ms and 100 Mbit/s."""

from __future__ import annotations

import os
import time

from harness import MIB, Cluster, Site
from measure import (
    Sampler,
    Wan,
    anonymous_memory,
    digest,
    drain,
    kernel_tree,
    output_of,
    read_through,
    report,
    shell,
    timed,
)

WAN = Wan(80, 100)
LARGE_BYTES = 200_000_000
CACHE_BYTES = 256 * MIB


def lines_of(*arguments: str, site: Site) -> list[bytes]:
    return sorted(output_of("env", "-C", site.mount, *arguments).splitlines())


def browse(cluster: Cluster, oslo: Site) -> Site:
    began = time.perf_counter()
    lima = cluster.join("lima", oslo, cache=str(CACHE_BYTES))
    report("from the start of `sitectl join` until mounted", f"{time.perf_counter() - began:.1f} s")
    listings = {}
    for site, where in (lima, "cache"), (oslo, "server"):
        site.restart()
        began = time.perf_counter()
        listings[where] = lines_of("ls", "-lR", site=site)
        report(f"`ls -lR` at the {where}", f"{time.perf_counter() - began:.1f} s")
    assert listings["cache"] == listings["server"] and lima.segment_bytes() == 0
    return lima


def run(cluster: Cluster) -> None:
    oslo = cluster.found("oslo", delay=WAN.delay, rate=WAN.rate)
    assert oslo.link is not None
    shell("tar", "-xf", kernel_tree(cluster.root).archive, "-C", oslo.mount)
    for name in "first", "second":
        (oslo / name).write_bytes(os.urandom(LARGE_BYTES))
    drain(oslo)
    lima = browse(cluster, oslo)
    drain(oslo, lima)

    with Sampler(lima.segment_bytes, 0.1) as disk:
        with anonymous_memory(lima.pid) as reading:
            grep = ["grep", "-r", "mutex_lock", "linux-source-6.1/fs"]
            before, found = oslo.link.relayed_bytes(), []
            seconds = timed(lambda: found.extend(lines_of(*grep, site=lima)))
            fetched = oslo.link.relayed_bytes() - before
            report("cold `grep -r` of fs/", f"{seconds:.1f} s, {fetched / 1e6:.1f} MB on the wire")
            assert found == lines_of(*grep, site=oslo)

            for name, state in ("first", "nearly empty"), ("second", "full"):
                cold = read_through(lima / name)
                share = LARGE_BYTES / cold / WAN.bytes_per_second
                report(
                    f"cold read of 200 MB, cache {state}", f"{cold:.1f} s, {share:.1%} of the link"
                )

        lima.restart()
        with anonymous_memory(lima.pid) as writing:
            before = oslo.link.relayed_bytes()
            hot = read_through(lima / "second")
            fetched = oslo.link.relayed_bytes() - before
            report("hot read after a restart", f"{hot:.2f} s, {cold / hot:.0f} times faster")
            report("  meanwhile", f"{lima.cache()['misses']} misses, {fetched:,} bytes on the wire")
            assert digest(lima / "second") == digest(oslo / "second")

            data = os.urandom(2 * LARGE_BYTES)
            seconds = timed(lambda: (lima / "written").write_bytes(data)) + timed(lima.sync)
            share = len(data) / seconds / WAN.bytes_per_second
            report("400 MB written and synced", f"{seconds:.1f} s, {share:.1%} of the link")
            assert (oslo / "written").read_bytes() == data

    report("segments at their peak", f"{max(disk.samples) / CACHE_BYTES:.1%} of the cache's size")
    report("segments at the end", f"{lima.segment_bytes() / CACHE_BYTES:.1%}")
    report("metadata", f"{(lima.state / 'metadata.mdb').stat().st_size / MIB:.0f} MiB")
    report("peak anonymous memory", f"{max(reading.samples + writing.samples) / MIB:.0f} MiB")
