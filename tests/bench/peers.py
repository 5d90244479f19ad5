"""PatchFS beside Syncthing, SeaweedFS, bindfs, the disk and the FUSE floor."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import local
from contenders import Contender, PatchFS, SeaweedFS, Syncthing
from figures import Row, Table, Target, draw
from harness import BIN, MIB, Cluster
from measure import Tree, Wan, go_tree, kernel_tree, report
from transfers import Transfers

NEAR, FAR = Wan(80, 100), Wan(300, 1000)
CONTENDERS = [Syncthing, SeaweedFS, PatchFS]
MB = 1_000_000


def at_most(text: str, limit: float) -> Target:
    return Target(text, lambda ours, _: ours <= limit)


def at_least(text: str, limit: float) -> Target:
    return Target(text, lambda ours, _: ours >= limit)


def within(text: str, factor: float, other: str) -> Target:
    return Target(text, lambda ours, amounts: ours <= factor * amounts[other])


def share_of(text: str, factor: float, other: str) -> Target:
    return Target(text, lambda ours, amounts: ours >= factor * amounts[other])


TRANSFER_ROWS = {
    "small": Row("a small file is readable at B", at_most("55 ms", 0.055)),
    "overwrite": Row("4 KiB overwritten in a large file show at B", at_most("55 ms", 0.055)),
    "overwrite bytes": Row("those 4 KiB on the wire", at_most("6 kB", 6000)),
    "overwrite collected": Row("with the seconds until the old bytes are collected"),
    "large": Row("a large random file, as a share of the link", at_least("93%", 0.93)),
    "save": Row("that file saved anew with 1 kB inserted", at_most("1 MB", MB)),
    "Linux": Row(
        "Linux, from `tar x` until B is whole", within("Syncthing / 7", 1 / 7, "Syncthing")
    ),
    "Linux bytes": Row("Linux on the wire", at_most("340 MB", 340 * MB)),
    "Linux cpu": Row("Linux: CPU time of both sites' daemons"),
    "Linux memory": Row("Linux: peak anonymous memory of a daemon", at_most("256 MiB", 256 * MIB)),
    "Go": Row("Go, from `tar x` until B is whole"),
    "Go bytes": Row("Go on the wire"),
    "rename": Row("Go's top directory renamed", at_most("3 kB", 3000)),
    "remove": Row("`rm -rf` of Go, for each entry", at_most("40 B", 40)),
}
LOCAL_ROWS = {
    "Linux unpack": Row(
        "`tar x` of Linux",
        within("1.5 × floor", 1.5, "FUSE floor"),
        within("bindfs / 4", 1 / 4, "bindfs"),
    ),
    "Linux read": Row("Linux read back cold", within("1.25 × disk", 1.25, "disk")),
    "Linux remove": Row("`rm -rf` of Linux", within("disk", 1, "disk")),
    "Go unpack": Row("`tar x` of Go"),
    "Go read": Row("Go read back cold"),
    "Go remove": Row("`rm -rf` of Go"),
    "write": Row("a large random file written, with `fsync`", share_of("60% of disk", 0.6, "disk")),
    "read": Row("that file read cold", share_of("60% of disk", 0.6, "disk")),
    "random": Row("random 4 KiB writes", share_of("floor / 2", 0.5, "FUSE floor")),
    "fsync": Row("a 4 KiB write and `fsync`"),
    "git": Row("a warm `git status` of Go"),
    "make": Row("`make -j2` of Linux's ACPI tools"),
}


@contextmanager
def scratch(parent: Path) -> Iterator[tuple[Path, ExitStack]]:
    with tempfile.TemporaryDirectory(dir=parent) as root, ExitStack() as stack:
        os.sync()
        yield Path(root), stack


@contextmanager
def started(kind: type[Contender], wan: Wan, table: Table, parent: Path) -> Iterator[Transfers]:
    with scratch(parent) as (root, stack):
        work = Transfers(kind(root, wan, stack), table.column(kind.__name__))
        try:
            yield work
        except TimeoutError as error:
            if kind is PatchFS:
                raise
            report(f"{kind.__name__} is left out of the rest of this table", str(error))


def near(root: Path, go: Tree, linux: Tree | None) -> Table:
    table = Table(f"Two sites, {NEAR}", TRANSFER_ROWS)
    for kind in CONTENDERS:
        with started(kind, NEAR, table, root) as work:
            work.small_file()
            work.large_file((200 if linux else 30) * MB)
            work.save_anew()
            work.overwrite()
            if kind is PatchFS or (kind is Syncthing and linux):
                if linux:
                    work.tree(linux)
                work.tree(go)
                work.rename_and_remove(go)
    return table


def far(root: Path, go: Tree) -> Table:
    table = Table(f"Two sites, {FAR}", {key: Row(row.text) for key, row in TRANSFER_ROWS.items()})
    for kind in CONTENDERS:
        with started(kind, FAR, table, root) as work:
            work.small_file()
            work.large_file(1000 * MB)
            if kind is not SeaweedFS:
                work.tree(go)
    return table


def alone(parent: Path, go: Tree, linux: Tree | None) -> Table:
    table = Table("One site, cut off", LOCAL_ROWS)
    content = os.urandom((1000 if linux else 200) * MB)
    for name, kind in local.FILESYSTEMS.items():
        with scratch(parent) as (root, stack):
            filesystem, column = kind(root, stack), table.column(name)
            if linux:
                local.tree_work(filesystem, column, linux, builds=True)
            local.tree_work(filesystem, column, go)
            local.random_writes(filesystem, column, (256 if linux else 32) * MIB)
            if filesystem.keeps_bytes:
                local.large_file(filesystem, column, content)
                local.fsync_delay(filesystem, column)
                if linux:
                    local.git_status(filesystem, column, go)
    return table


def run(cluster: Cluster, *, quick: bool = False) -> None:
    root = cluster.root
    go, linux = go_tree(root), None if quick else kernel_tree(root)
    tables = [near(root, go, linux), alone(root, go, linux)]
    if not quick:
        tables.append(far(root, go))
    # The targets are for the full sizes.
    text = "\n".join(table.markdown(judged=not quick) for table in tables)
    (BIN.parent / "peers.md").write_text(text)
    draw(tables, BIN.parent / "peers.svg")
    print(f"\n{text}\nWrote peers.md and peers.svg in {BIN.parent}.")
