"""Work at one site: on the disk, through bindfs, on the FUSE floor, and on PatchFS cut off."""

from __future__ import annotations

import json
import os
import statistics
from contextlib import ExitStack
from pathlib import Path

from figures import Column
from harness import BIN, MIB, Cluster
from measure import Tree, mounted, output_of, shell, timed, warm


class Disk:
    keeps_bytes = True
    keeps_times = True

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.path = root

    def cool(self) -> None:
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("3")


class Bindfs(Disk):
    keeps_times = False  # It drops a change of mtime that leaves atime alone.

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.path = root / "mount"
        (root / "disk").mkdir()
        leases = "kernel_cache,attr_timeout=3600,entry_timeout=3600,negative_timeout=3600"
        command = ["bindfs", "-f", "-o", f"big_writes,{leases}", root / "disk", self.path]
        stack.enter_context(mounted(self.path, *command))


class Floor(Disk):
    keeps_bytes = False

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.path = root / "mount"
        stack.enter_context(mounted(self.path, BIN / "fuse-floor", self.path))


class CutOff(Disk):
    def __init__(self, root: Path, stack: ExitStack) -> None:
        cluster = Cluster(root)
        stack.callback(cluster.close)
        self.site, peer, _ = cluster.pair()
        peer.stop()
        self.path = self.site.mount

    def cool(self) -> None:
        self.site.restart()
        super().cool()


FILESYSTEMS = {"disk": Disk, "bindfs": Bindfs, "FUSE floor": Floor, "PatchFS": CutOff}


def tree_work(filesystem: Disk, column: Column, tree: Tree, *, builds: bool = False) -> None:
    top = filesystem.path / tree.top
    warm(tree.archive)
    unpack = ["tar", "-xf", tree.archive, "-C", filesystem.path]
    column.add(f"{tree.name} unpack", timed(lambda: shell(*unpack)), "s")
    if not filesystem.keeps_bytes:
        return
    filesystem.cool()
    # Not to /dev/null, for which tar reads no file.
    read = ["bash", "-o", "pipefail", "-c", 'tar -cf - -C "$0" . | cat >/dev/null', top]
    column.add(f"{tree.name} read", timed(lambda: shell(*read)), "s")
    tree.compare(filesystem.path, times=filesystem.keeps_times)
    if builds:
        make = ["make", "-j2", "-C", top / "tools/power/acpi", "acpidump", "acpidbg", "ec"]
        column.add("make", timed(lambda: output_of(*make)), "s")
        output_of(top / "tools/power/acpi/acpidump", "-v")
    column.add(f"{tree.name} remove", timed(lambda: shell("rm", "-rf", top)), "s")
    assert not top.exists()


def git_status(filesystem: Disk, column: Column, tree: Tree) -> None:
    shell("tar", "-xf", tree.archive, "-C", filesystem.path)
    git = ["git", "-C", filesystem.path / tree.top, "-c", "core.looseCompression=0"]
    shell(*git, "init", "--quiet")
    shell(*git, "add", "--intent-to-add", "--force", ".")
    (filesystem.path / tree.top / "untracked").touch()
    assert b"?? untracked" in output_of(*git, "status", "--porcelain")
    column.add("git", min(timed(lambda: output_of(*git, "status")) for _ in range(3)), "ms")


def large_file(filesystem: Disk, column: Column, content: bytes) -> None:
    path = filesystem.path / "large"

    def write() -> None:
        with path.open("wb", buffering=0) as file:
            for offset in range(0, len(content), MIB):
                file.write(memoryview(content)[offset : offset + MIB])
            os.fsync(file.fileno())

    filesystem.cool()
    column.add("write", len(content) / timed(write), "MB/s")
    filesystem.cool()
    read = ["dd", f"if={path}", "of=/dev/null", "bs=1M", "status=none"]
    column.add("read", len(content) / timed(lambda: shell(*read)), "MB/s")
    assert path.read_bytes() == content
    path.unlink()


def random_writes(filesystem: Disk, column: Column, size: int) -> None:
    job = ["fio", "--name=random", f"--directory={filesystem.path}", f"--size={size}", "--bs=4k"]
    job += ["--rw=randwrite", "--fallocate=none", "--verify=crc32c", "--verify_state_save=0"]
    report = json.loads(output_of(*job, "--do_verify=0", "--end_fsync=1", "--output-format=json"))
    column.add("random", report["jobs"][0]["write"]["iops"], "/s")
    if filesystem.keeps_bytes:
        output_of(*job, "--verify_only")


def fsync_delay(filesystem: Disk, column: Column) -> None:
    def write() -> None:
        file.write(os.urandom(4096))
        os.fsync(file.fileno())

    filesystem.cool()
    with (filesystem.path / "journal").open("wb", buffering=0) as file:
        column.add("fsync", statistics.median(timed(write) for _ in range(200)), "ms")
