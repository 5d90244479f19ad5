"""sitectl verify, on stores that are whole, damaged and busy."""

import os
import random
import struct
import threading
from pathlib import Path

from harness import KIB, MIB, Pair, Site, converge, failure_of, run, sitectl, snapshot
from pages import hide_rows, rows_with

LARGE = random.Random(0).randbytes(4 * MIB)


def flip_bits(segment: Path) -> None:
    data = bytearray(segment.read_bytes())
    for offset in range(100 * KIB, len(data), 100 * KIB):
        data[offset] ^= 1
    segment.write_bytes(data)


def test_flipped_bits_and_missing_segments_are_repaired_from_a_peer(pair: Pair):
    oslo, lima, _ = pair
    (oslo / "large").write_bytes(LARGE)
    converge(oslo, lima)
    written = snapshot(oslo.mount)
    report = sitectl("verify", lima.state)
    assert " 0 damaged, 0 still missing" in report
    assert "peer oslo: agrees" in report

    for damage in flip_bits, Path.unlink:
        lima.stop()
        for segment in lima.segment_files():
            damage(segment)
        lima.start()
        assert " 0 still missing" in sitectl("verify", lima.state)
        lima.kill()
        oslo.stop()
        lima.start()
        assert snapshot(lima.mount) == written
        oslo.start()


def test_it_names_the_files_that_no_peer_can_repair(pair: Pair):
    oslo, lima, _ = pair
    (oslo / "folder").mkdir()
    (oslo / "folder/lost\n").write_bytes(LARGE)
    (oslo / "other name").hardlink_to(oslo / "folder/lost\n")
    (oslo / "tiny").write_text("rides in its patch")
    oslo.sync()
    for site in oslo, lima:
        for segment in site.segment_files():
            os.truncate(segment, 0)
    (oslo / "later").write_bytes(b"whole" * KIB)

    done = run("sitectl", "verify", lima.state)
    assert done.returncode == 1
    named = [line for line in done.stdout.splitlines() if line.startswith("cannot repair")]
    assert sorted(named) == [r"cannot repair: folder/lost\n", "cannot repair: other name"]
    assert "1 file could not be repaired" in done.stderr


def test_a_peer_that_is_away_is_not_compared(pair: Pair):
    pair.lima.stop()
    pair.oslo.restart()
    assert "peer lima: not compared" in sitectl("verify", pair.oslo.state)


def stop_with_time(site: Site, seconds: int) -> bytes:
    """Stops once the record has a file with that time. Returns how its row holds the time."""
    (site / "file").touch()
    os.utime(site / "file", (seconds, seconds))
    site.sync()
    site.wait_until_at_rest()
    site.stop()
    return struct.pack(">Q", seconds)


def test_a_lost_row_is_reported(site: Site):
    time = stop_with_time(site, 0x11223344)
    # No row's checksum shows that its page counts one row too few.
    hide_rows(site, lambda page: len(page.rows) - any(time in row.value for row in page.rows))
    site.start()
    assert "the record does not match its digest" in failure_of("verify", site.state)


def test_an_earlier_version_of_a_row_fails_the_digest(site: Site):
    """As when a disk loses a write. Every checksum holds."""
    (site / "before").touch()  # A row's checksums cover the key before it, which must not change.
    earlier = rows_with(site, stop_with_time(site, 0x11223344))
    site.start()
    later = rows_with(site, stop_with_time(site, 0x11223345))
    (key,) = earlier.keys() & later.keys()
    database = site.state / "metadata.mdb"
    database.write_bytes(database.read_bytes().replace(later[key], earlier[key]))
    site.start()
    assert (site / "file").stat().st_mtime == 0x11223344
    assert "the record does not match its digest" in failure_of("verify", site.state)


def test_a_changed_row_is_reported_and_the_daemon_goes_on(site: Site):
    time, other = stop_with_time(site, 0x11223344), struct.pack(">Q", 0x11223345)
    database = site.state / "metadata.mdb"
    database.write_bytes(database.read_bytes().replace(time, other))
    site.start()

    done = run("sitectl", "verify", site.state)
    assert done.returncode == 1
    assert "is damaged" in done.stderr
    site.sync()


def test_a_store_that_changes_meanwhile_is_whole(site: Site):
    files = [site / str(number) for number in range(5000)]
    for file in files:
        file.touch()
    stop = threading.Event()

    def churn() -> None:
        chance = random.Random(0)
        while not stop.is_set():
            chance.choice(files).write_bytes(chance.randbytes(300))

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        retired = site.status()["retired_patches"]
        for _ in range(20):
            assert "matches its digest" in sitectl("verify", site.state)
        assert site.status()["retired_patches"] > retired
    finally:
        stop.set()
        writer.join()
