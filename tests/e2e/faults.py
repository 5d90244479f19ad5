"""Small real disks, and a writer that remembers what it was told is safe."""

import fcntl
import os
import random
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import KIB, MIB, Cluster, Site, is_mounted, wait_until
from needs import require, require_programs, require_root

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


class Disk:
    """An ext4 of its own, in an image file."""

    def __init__(self, path: Path, size: int) -> None:
        self.path = path
        self.state = path / "state"
        self._image = path.with_suffix(".img")
        path.mkdir()
        self._image.touch()
        os.truncate(self._image, size)
        subprocess.run(["mkfs.ext4", "-q", "-m", "0", "-b", "4096", self._image], check=True)

    def mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self._image, self.path], check=True)

    def unmount(self) -> None:
        # The child of a daemon that was killed has the database mapped until it ends too.
        umount: list[str | Path] = ["umount", self.path]
        wait_until(lambda: subprocess.run(umount, check=False).returncode == 0, "an idle disk")

    def lose_power(self) -> None:
        """Drops all that was not synced, and comes back. Requires: nothing uses the disk."""
        assert is_mounted(self.path)
        canary = self.path / "canary"
        with canary.open("wb", buffering=0) as file:
            file.write(b"never synced")
            fcntl.ioctl(file, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        self.unmount()
        self.mount()
        assert not canary.exists() or canary.read_bytes() != b"never synced"

    def fill(self) -> Path:
        """Takes every free block, with the file that it returns."""
        filler = self.path / "filler"
        with filler.open("ab", buffering=0) as file:
            for piece in MIB, 4 * KIB:
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), filler.stat().st_size, piece)
                os.fsync(file.fileno())
        assert os.statvfs(self.path).f_bavail == 0
        return filler


@contextmanager
def small_disk(cluster: Cluster, size: int) -> Iterator[Disk]:
    require_root()
    require_programs("mkfs.ext4")
    require(Path("/dev/loop-control").exists(), "needs loop devices")
    disk = Disk(cluster.root / "disk", size)
    disk.mount()
    try:
        yield disk
    finally:
        try:
            for site in cluster.sites:
                if site.state == disk.state and site.process is not None:
                    site.stop()
        finally:
            subprocess.run(["umount", "--lazy", disk.path], check=True)


def fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_safely(path: Path, data: bytes, mode: str = "wb") -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def disk_usage(site: Site) -> int:
    total = 0
    for path in site.state.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


class Writer:
    """Makes, extends, edits, renames and deletes files in one folder, with an fsync after each."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.acknowledged: dict[str, bytes] = {}
        self.steps = 0
        self.error: OSError | None = None
        self._folder = folder
        self._chance = random.Random(seed)
        self._intended = self.acknowledged  # If the step under way ends.
        folder.mkdir()
        fsync(folder.parent)

    @contextmanager
    def running(self) -> Iterator[None]:
        """In a thread, until the block ends or a call fails."""
        stop = threading.Event()

        def work() -> None:
            try:
                while not stop.is_set():
                    self._step()
            except OSError as error:
                self.error = error

        self.error = None
        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def check(self) -> None:
        """Each byte is as it was acknowledged, or as the step that was cut short would leave it."""
        found = contents(self._folder)
        before, after = self.acknowledged, self._intended
        assert found.keys() in (before.keys(), after.keys())
        for name, data in found.items():
            old, new = before.get(name, b""), after.get(name, b"")
            if data not in (old, new):
                done = len(os.path.commonprefix([data, new]))
                is_partly_written = data == new[:done] + old[done:]
                assert is_partly_written, name
            is_emptied = not data and name in before and name in after and old
            assert not is_emptied, name
        self.acknowledged = self._intended = found

    def _step(self) -> None:
        chance, folder = self._chance, self._folder
        files = self._intended = dict(self.acknowledged)
        data = chance.randbytes(chance.choice([20, 3000, 70 * KIB, 600 * KIB]))
        fresh = f"{chance.getrandbits(64):x}"
        name = chance.choice(sorted(files) or [fresh])
        kind = chance.choice(["make", "append", "edit", "rename", "delete"])
        if kind == "make" or len(files) < 10:
            files[fresh] = data
            write_safely(folder / fresh, data)
        elif kind == "append":
            files[name] += data
            write_safely(folder / name, data, "ab")
        elif kind == "edit":
            files[name] = data + files[name][len(data) :]
            write_safely(folder / name, data, "r+b")
        elif kind == "rename":
            files[fresh] = files.pop(name)
            (folder / name).rename(folder / fresh)
            fsync(folder)
        else:
            del files[name]
            (folder / name).unlink()
            fsync(folder)
        self.acknowledged = files
        self.steps += 1
