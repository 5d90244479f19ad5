"""What a site takes in over the WAN with one server and with three, and a takeover among those."""

from __future__ import annotations

import os
import time
from pathlib import Path

from harness import MIB, Cluster, Link, Site, assert_same_trees, sitectl, wait_until
from measure import drain, report, sync

WRITERS = 6
FILES = 200  # By each, beside one large one.
LARGE_BYTES = 16 * MIB


def wan_bytes(links: list[Link]) -> int:
    return sum(link.bytes_each_way()[1] for link in links)


def write(folder: Path) -> None:
    folder.mkdir()
    (folder / "large").write_bytes(os.urandom(LARGE_BYTES))
    for number in range(FILES):
        (folder / str(number)).write_bytes(os.urandom(4096))


def assemble(cluster: Cluster, count: int) -> tuple[list[Site], list[Site], list[list[Link]]]:
    """The writers, the site's servers, and for each server its own links to the writers."""
    writers = [cluster.found(f"w{count}-0")]
    writers += [cluster.join(f"w{count}-{n}", writers[0], listen=True) for n in range(1, WRITERS)]
    servers, links = [], []
    for number in range(count):
        server = cluster.join(f"s{count}-{number}", writers[0], at="kyiv", listen=True)
        servers.append(server)
        links.append([Link(str(writer.address), "40ms", "100mbit") for writer in writers])
        cluster.links += links[-1]
        drain(server)
        for writer, link in zip(writers, links[-1], strict=True):
            sitectl("dial", server.state, writer.name, link.address)
            # A link that is cut stands for the site's firewall.
            wall = Link(str(server.address), "0", "0")
            cluster.links.append(wall)
            wall.cut()
            sitectl("dial", writer.state, server.name, wall.address)
    for server in servers:
        server.restart()
    for server in servers:
        wait_until(lambda s=server: all(p["connected"] for p in s.status()["peers"]), "all links")
    drain(*writers, *servers)
    return writers, servers, links


def take_in(cluster: Cluster, count: int) -> int:
    writers, servers, links = assemble(cluster, count)
    before = [wan_bytes(each) for each in links]
    for writer in writers:
        write(writer / writer.name)
    for writer in writers:
        sync(writer)
    drain(*servers)
    taken = [wan_bytes(each) - start for each, start in zip(links, before, strict=True)]
    assert_same_trees(writers[0], *servers)
    shares = " + ".join(f"{size / 1e6:.1f}" for size in taken)
    report(f"taken in by a site of {count}", f"{shares} MB")

    if count > 1:
        servers.pop(taken.index(max(taken))).kill()
        began = time.perf_counter()
        for writer in writers:
            (writer / writer.name / "after").touch()
        paths = [server / writer.name / "after" for server in servers for writer in writers]
        wait_until(lambda: all(path.exists() for path in paths), "the takeover")
        report(
            "from the death of its busiest server until all logs flow",
            f"{time.perf_counter() - began:.1f} s",
        )
    for node in writers + servers:
        node.stop()
    return sum(taken)


def run(cluster: Cluster) -> None:
    alone, shared = take_in(cluster, 1), take_in(cluster, 3)
    report("ratio", f"{shared / alone:.3f}")
