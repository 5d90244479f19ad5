"""A server with a cache of 256 MiB holds 4 GiB in SeaweedFS."""

from __future__ import annotations

import os
import statistics
import time
from contextlib import closing

from harness import MIB, Cluster, Link, Site, sitectl, wait_until
from measure import (
    HOUR,
    Sampler,
    anonymous_memory,
    digest,
    read_through,
    report,
    shell,
    sync,
    timed,
)
from stores import CREDENTIALS, CURL, Store, running_store

CACHE_BYTES = 256 * MIB
FILES = [f"f{number}" for number in range(8)]
FILE_BYTES = 512 * MIB


def fill(oslo: Site) -> dict[str, bytes]:
    seconds = 0.0
    digests = {}
    for name in FILES:
        source = oslo.state.with_name("source")
        source.write_bytes(os.urandom(FILE_BYTES))
        digests[name] = digest(source)
        began = time.perf_counter()
        shell("dd", f"if={source}", f"of={oslo / name}", "bs=1M", "conv=fsync", "status=none")
        seconds += time.perf_counter() - began
    report("4 GiB written, with `fsync`", f"{len(FILES) * FILE_BYTES / seconds / 1e6:.0f} MB/s")
    wait_until(lambda: oslo.status()["object_store"]["unsent_bytes"] == 0, "the uploads", HOUR)
    return digests


def curl_rate(url: str, objects: list[tuple[str, int]], range_bytes: int) -> float:
    """One process and one connection, a range after the other."""
    arguments: list[str] = []
    for key, size in objects:
        for start in range(0, size, range_bytes):
            span = f"{start}-{min(start + range_bytes, size) - 1}"
            arguments += ["--next", *CURL[1:], "-r", span, "-o", os.devnull, f"{url}/{key}"]
    return sum(size for _, size in objects) / timed(lambda: shell("curl", *arguments[1:]))


def compare_with_curl(oslo: Site, store: Store, url: str, where: str, files: int) -> None:
    sitectl("set", oslo.state, "object-store", f"{url}/bench")
    objects = sorted(store.segments("bench").items())
    share = len(objects) // len(FILES)
    ours, theirs = [], []
    for number, name in enumerate(FILES[:files]):
        oslo.restart()
        theirs.append(curl_rate(url, objects[number * share :][:share], 8 * MIB))
        ours.append(FILE_BYTES / read_through(oslo / name))
    rate, plain = statistics.median(ours), statistics.median(theirs)
    report(f"{where}: ranges of 8 MiB by curl", f"{plain / 1e6:.0f} MB/s")
    report(f"{where}: a cold read", f"{rate / 1e6:.0f} MB/s, {rate / plain:.0%} of that")


def run(cluster: Cluster) -> None:
    os.environ.update(CREDENTIALS)
    with running_store(cluster.root / "weed") as store:
        oslo = cluster.found("oslo")
        sitectl("set", oslo.state, "cache-size", CACHE_BYTES)
        sitectl("set", oslo.state, "object-store", f"{store.url}/bench")
        digests = fill(oslo)
        with Sampler(oslo.segment_bytes, 0.5) as disk:
            with closing(Link(store.address, "1ms", "1000mbit")) as link:
                linked = store.url.replace(store.address, link.address)
                compare_with_curl(oslo, store, linked, "2 ms and 1 Gbit/s", 3)
                compare_with_curl(oslo, store, store.url, "loopback", len(FILES))
            oslo.restart()
            with anonymous_memory(oslo.pid) as memory:
                began = time.perf_counter()
                lima = cluster.join("lima", oslo)
                sync(oslo)
                report("a new member has it all", f"{time.perf_counter() - began:.0f} s")
                report("`sitectl verify`", f"{timed(lambda: sitectl('verify', oslo.state)):.0f} s")
        report("on disk meanwhile, at most", f"{max(disk.samples) / CACHE_BYTES:.1%} of the cache")
        report("peak anonymous memory", f"{max(memory.samples) / MIB:.0f} MiB")
        oslo.stop()
        assert {name: digest(lima / name) for name in FILES} == digests
