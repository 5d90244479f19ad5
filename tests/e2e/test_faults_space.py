"""Disks that fill up, and space that comes back."""

import errno
import os
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from faults import Disk, contents, disk_usage, fsync, small_disk, write_safely
from harness import KIB, MIB, Cluster, Pair, Site, converge, failure_of, run, sitectl, wait_until
from needs import fails_with

DISK_BYTES = 96 * MIB
MB = 1_000_000


@pytest.fixture
def disk(cluster: Cluster) -> Iterator[Disk]:
    with small_disk(cluster, DISK_BYTES) as made:
        yield made


def noise(seed: int, size: int = MIB) -> bytes:
    return random.Random(seed).randbytes(size)


def fill_volume(site: Site) -> dict[str, bytes]:
    """Returns the files that fsync acknowledged before ENOSPC came."""
    safe = {}
    with fails_with(errno.ENOSPC):
        for number in range(DISK_BYTES // MIB):
            write_safely(site / str(number), data := noise(number))
            safe[str(number)] = data
    return safe


def has_room(site: Site, size: int) -> bool:
    return site.status()["free_bytes"] > size


def sync_fails(site: Site) -> str:
    done = run("sitectl", "sync", site.state, "--timeout", 2)
    assert done.returncode == 1
    return done.stderr


def test_a_full_writer_refuses_data_and_deleting_frees_space(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo", state=disk.state)
    lima = cluster.join("lima", oslo)
    sitectl("set", oslo.state, "history", "7d")
    safe = fill_volume(oslo)
    assert len(safe) > 40
    oslo.kill()
    oslo.start()
    converge(oslo, lima)
    assert contents(lima.mount).items() >= safe.items()

    lima.stop()
    for path in oslo.mount.iterdir():
        path.unlink()
    fsync(oslo.mount)
    assert "waiting for lima" in sitectl("status", oslo.state)
    lima.start()
    oslo.wait_until_drained()
    assert "deleted and replaced data, for 7 days of history" in sitectl("status", oslo.state)
    assert not has_room(oslo, 10 * MIB)

    sitectl("set", oslo.state, "history", "0")
    wait_until(lambda: has_room(oslo, 40 * MIB), "space to come back")
    write_safely(oslo / "again", noise(-1, 30 * MIB))
    converge(oslo, lima)


def test_a_writer_that_never_syncs_gets_enospc_and_keeps_what_was_accepted(
    cluster: Cluster, disk: Disk
):
    oslo = cluster.found("oslo", state=disk.state)
    data = noise(0, DISK_BYTES)
    written = 0
    with (oslo / "file").open("wb", buffering=0) as file, fails_with(errno.ENOSPC):
        while written < len(data):
            written += file.write(data[written : written + 128 * KIB])
    oslo.restart()
    assert contents(oslo.mount) == {"file": data[:written]}


def test_a_disk_full_of_names_can_still_be_emptied(cluster: Cluster):
    with small_disk(cluster, 48 * MIB) as disk:
        oslo = cluster.found("oslo", state=disk.state)
        lima = cluster.join("lima", oslo)
        lima.stop()
        with fails_with(errno.ENOSPC):
            for number in range(1_000_000):
                (oslo / str(number)).touch()
                if number % 100 == 0:
                    fsync(oslo.mount)
        # Deletions only lengthen a queue that cannot drain.
        with fails_with(errno.ENOSPC):
            for path in oslo.mount.iterdir():
                path.unlink()
        fsync(oslo.mount)
        assert "even deleting is refused" in sitectl("status", oslo.state)

        lima.start()
        oslo.wait_until_drained()
        # History keeps the names, and must not take the room that ending it needs. Nor must
        # the deletions that have yet to retire.
        (disk.path / "filler").write_bytes(bytes(10 * MIB))
        lima.stop()
        with fails_with(errno.ENOSPC):
            for path in oslo.mount.iterdir():
                path.unlink()
        lima.start()
        oslo.wait_until_drained()

        sitectl("set", oslo.state, "history", "0")
        wait_until(lambda: not oslo.status()["keeps_old_data"], "history to be swept")
        for path in oslo.mount.iterdir():
            path.unlink()
        fsync(oslo.mount)
        converge(oslo, lima)
        wait_until(lambda: has_room(oslo, 10 * MIB), "space to come back")
        write_safely(oslo / "again", noise(0, 8 * MIB))
        oslo.kill()
        disk.lose_power()
        oslo.start()
        assert contents(oslo.mount) == {"again": noise(0, 8 * MIB)}


def test_clearing_away_deleted_files_fits_a_full_disk(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo", state=disk.state)
    sitectl("set", oslo.state, "history", "0")
    lima = cluster.join("lima", oslo)
    files = [oslo / str(number) for number in range(10_000)]
    for number, file in enumerate(files):
        file.touch()
        if number % 500 == 0:
            oslo.wait_until_drained()  # A long queue would leave spare pages.
    lima.stop()
    for file in random.Random(0).sample(files, 6000):
        file.unlink()
    fsync(oslo.mount)
    (disk.path / "filler").write_bytes(bytes(shutil.disk_usage(disk.path).free - 2 * MIB))

    lima.start()
    oslo.wait_until_drained()
    wait_until(lambda: not oslo.status()["keeps_old_data"], "the deleted files to go")
    oslo.restart()  # This fails if the last commit does not fit.
    assert len(os.listdir(oslo.mount)) == 4000


def test_a_receiver_with_no_room_for_names_holds_them_back(cluster: Cluster):
    with small_disk(cluster, 64 * MIB) as disk:
        filler = disk.path / "filler"
        filler.write_bytes(bytes(40 * MIB))
        oslo = cluster.found("oslo")
        lima = cluster.join("lima", oslo, state=disk.state)
        for number in range(15_000):
            (oslo / str(number)).write_bytes(bytes(100))
        assert "its disk is full" in failure_of("sync", oslo.state, "--timeout", 5)
        assert oslo.peer("lima")["behind_patches"] > 0
        assert lima.status()["commit_error"] == ""
        lima.restart()
        filler.unlink()
        oslo.sync()
        assert len(os.listdir(lima.mount)) == 15_000


@pytest.mark.parametrize("absentee_writes", [False, True])
def test_a_receiver_takes_no_more_deletions_than_its_history_has_room_for(
    cluster: Cluster, absentee_writes: bool
):
    with small_disk(cluster, 64 * MIB) as disk:
        oslo = cluster.found("oslo")
        lima = cluster.join("lima", oslo, state=disk.state)
        pune = cluster.join("pune", oslo)
        for number in range(6000):
            (oslo / str(number)).touch()
            if number % 1000 == 0:
                oslo.wait_until_drained()
        converge(oslo, lima, pune)
        filler = disk.path / "filler"
        # Spare pages of the database count as room, and their number varies.
        room = shutil.disk_usage(disk.path).free + (lima.state / "metadata.mdb").stat().st_size
        filler.write_bytes(bytes(room - 17 * MIB))
        wait_until(lambda: lima.status()["full"], "the disk to be measured")

        pune.stop()
        for path in oslo.mount.iterdir():
            path.unlink()
        wait_until(lambda: lima.status()["queue_patches"] > 1000, "deletions to queue")
        assert "its disk is full" in sync_fails(oslo)
        oslo.stop()
        pune.start()
        if absentee_writes:  # Then nothing retires until lima has taken this too.
            (pune / "late").touch()
        oslo.start()
        wait_until(lambda: lima.status()["queue_patches"] < 100, "the deletions to retire")
        lima.restart()  # This fails if the last commit does not fit.

        filler.unlink()
        converge(oslo, lima, pune)
        assert os.listdir(lima.mount) == ["late"] * absentee_writes


def test_a_full_receiver_fails_sync_and_catches_up_after_deletions(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo, state=disk.state)
    sitectl("set", oslo.state, "history", "0")
    for number in range(130):
        (oslo / str(number)).write_bytes(noise(number))
    wait_until(lambda: len(os.listdir(lima.mount)) == 130, "the names to arrive")
    assert "its disk is full" in sync_fails(oslo)
    assert lima.status()["commit_error"] == ""
    # It reads through to the peer, which must not eat the room that deleting needs.
    for number in range(130):
        is_right = (lima / str(number)).read_bytes() == noise(number)
        assert is_right, number
    assert lima.status()["commit_error"] == ""

    for number in range(100):
        (oslo / str(number)).unlink()
    converge(oslo, lima)
    oslo.stop()
    lima.restart()
    assert contents(lima.mount) == {str(number): noise(number) for number in range(100, 130)}


def test_a_failed_fsync_is_not_forgotten_and_loses_nothing(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo", state=disk.state)
    lima = cluster.join("lima", oslo)
    write_safely(oslo / "old", noise(0))
    with (oslo / "new").open("wb", buffering=0) as file:
        converge(oslo, lima)
        wait_until(lambda: oslo.status()["kept_patches"] == 0, "the node to rest")
        # The node measures its disk once a second, and would refuse the write if it had just now.
        while True:
            filler = disk.fill()
            try:
                file.write(noise(1))
                break
            except OSError:
                filler.unlink()
                wait_until(lambda: has_room(oslo, MIB), "room")
        for _ in range(3):
            with fails_with(errno.ENOSPC):
                os.fsync(file.fileno())
    for path in oslo / "new", oslo.mount:
        with fails_with(errno.ENOSPC):
            fsync(path)
    assert "No space left" in sync_fails(oslo)
    assert "changes are not being saved" in sitectl("status", oslo.state)
    assert contents(oslo.mount) == {"old": noise(0), "new": noise(1)}
    assert (lima / "new").stat().st_size == 0

    filler.unlink()
    wait_until(lambda: not oslo.status()["commit_error"], "commits to work")
    fsync(oslo / "new")
    oslo.kill()
    disk.lose_power()
    oslo.start()
    assert contents(oslo.mount) == {"old": noise(0), "new": noise(1)}
    converge(oslo, lima)


def test_a_receiver_with_no_byte_free_acknowledges_nothing(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo, state=disk.state)
    converge(oslo, lima)
    filler = disk.fill()
    (oslo / "file").write_bytes(noise(0, 8 * MIB))
    assert "lima" in sync_fails(oslo)
    lima.kill()
    lima.start()
    assert "lima" in sync_fails(oslo)

    filler.unlink()
    oslo.sync()
    oslo.stop()
    lima.restart()
    assert contents(lima.mount) == {"file": noise(0, 8 * MIB)}


def write_noise(path: Path, chance: random.Random, size: int, mode: str = "wb") -> None:
    with path.open(mode) as file:
        for _ in range(size // MB):
            file.write(chance.randbytes(MB))


def wait_until_under(size: int, *sites: Site) -> None:
    began = time.monotonic()
    wait_until(lambda: max(map(disk_usage, sites)) < size, "space to come back", 180)
    print(f"under {size // MB} MB at each site after {time.monotonic() - began:.1f} s")


def test_deleted_data_goes_once_history_is_zero(pair: Pair):
    oslo, lima, _ = pair
    sitectl("set", oslo.state, "history", "1d")
    chance = random.Random(0)
    for number in range(40):
        write_noise(oslo / f"big{number}", chance, 10 * MB)
        # Each segment keeps something live, so it must be compacted and cannot just be dropped.
        (oslo / f"small{number}").write_bytes(noise(number, 100 * KIB))
    oslo.sync()
    assert min(map(disk_usage, (oslo, lima))) > 400 * MB

    sitectl("set", lima.state, "history", "0")
    for number in range(40):
        (oslo / f"big{number}").unlink()
    wait_until_under(80 * MB, oslo, lima)
    for site in oslo, lima:
        site.restart()
        assert contents(site.mount) == {f"small{n}": noise(n, 100 * KIB) for n in range(40)}


def test_overwritten_data_goes_too(pair: Pair):
    oslo, lima, _ = pair
    sitectl("set", oslo.state, "history", "0")
    chance = random.Random(0)
    for site, mode in [(oslo, "wb"), (oslo, "r+b"), (lima, "r+b"), (lima, "wb")] * 2:
        write_noise(site / "file", chance, 15 * MB, mode)
        site.sync()
    wait_until_under(45 * MB, oslo, lima)
    lima.restart()
    converge(oslo, lima)
    assert (lima / "file").stat().st_size == 15 * MB
