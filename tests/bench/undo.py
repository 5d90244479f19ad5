"""Over 80 ms and 100 Mbit/s: the kernel tree is deleted and restored, and locks change hands."""

from __future__ import annotations

import fcntl
import os
import statistics
import time

from harness import Cluster, Pair, sitectl, wait_until
from measure import HOUR, Tree, drain, kernel_tree, report, shell, sync, timed


def restore(pair: Pair, tree: Tree) -> None:
    oslo, lima, link = pair
    shell("tar", "xf", tree.archive, "-C", oslo.mount)
    sync(oslo)
    seconds = timed(lambda: sitectl("snapshot", oslo.state, "create", "whole"))
    report("`sitectl snapshot create` of the tree", f"{seconds * 1000:.0f} ms")
    sitectl("snapshot", oslo.state, "delete", "whole")
    moment = f"{time.time():.6f}"
    shell("rm", "-rf", oslo / tree.top)
    sync(oslo)
    wait_until(lambda: not lima.status()["collecting"], "only history to have it", HOUR)
    drain(oslo, lima)

    before, began = link.relayed_bytes(), time.perf_counter()
    sitectl("restore", lima.state, tree.top, "--at", moment)
    report("after `rm -rf` at A, restored at B", f"{time.perf_counter() - began:.1f} s")
    sync(lima)
    report("and whole at A", f"{time.perf_counter() - began:.1f} s")
    drain(oslo, lima)
    report("on the wire, both ways", f"{(link.relayed_bytes() - before) / 1e6:.2f} MB")
    for site in oslo, lima:
        tree.compare(site.mount)


def lock(pair: Pair) -> None:
    (pair.oslo / "lock").touch()
    sync(pair.oslo)
    with (pair.oslo / "lock").open("r+") as here, (pair.lima / "lock").open("r+") as there:

        def take(descriptor: int) -> float:
            seconds = timed(lambda: fcntl.lockf(descriptor, fcntl.LOCK_EX))
            fcntl.lockf(descriptor, fcntl.LOCK_UN)
            return seconds

        for what, files in ("is at the other site", [there, here]), ("is here", [here]):
            median = statistics.median(take(file.fileno()) for file in files * 20)
            report(f"a lock whose token {what}", f"{median * 1000:.2f} ms")


def limit(pair: Pair) -> None:
    oslo, _, link = pair
    for site, role in (pair.oslo, "sender"), (pair.lima, "receiver"):
        sitectl("set", site.state, "bandwidth", "20 Mbit/s")
        sync(site)
        before, began = link.bytes_each_way()[1], time.perf_counter()
        (oslo / role).write_bytes(os.urandom(25_000_000))
        sync(oslo)
        bits = 8 * (link.bytes_each_way()[1] - before) / (time.perf_counter() - began)
        report(f"25 MB, with a bandwidth of 20 Mbit/s at the {role}", f"{bits / 1e6:.2f} Mbit/s")
        sitectl("set", site.state, "bandwidth", "none")


def run(cluster: Cluster) -> None:
    pair = cluster.pair(delay="40ms", rate="100mbit")
    lock(pair)
    limit(pair)
    restore(pair, kernel_tree(cluster.root))
