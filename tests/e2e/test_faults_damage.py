"""Damaged segments, a damaged database, and a state directory from the past."""

import errno
import os
import random
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from faults import contents
from harness import KIB, MIB, Pair, Site, is_mounted, run, sitectl, snapshot, wait_until
from needs import fails_with
from pages import BRANCH, PAGE, hide_rows

DATA = random.Random(0).randbytes(3 * MIB)


def flip_bits(path: Path, offsets: range | list[int], bit: int = 0) -> None:
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset] ^= 1 << bit
    path.write_bytes(data)


def flip_some(segment: Path) -> None:
    flip_bits(segment, range(0, segment.stat().st_size, 500 * KIB))


def cut_short(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)


def zero(path: Path) -> None:
    path.write_bytes(bytes(path.stat().st_size))


def zero_all_but_the_head(path: Path) -> None:
    size = path.stat().st_size
    os.truncate(path, 2 * PAGE)
    os.truncate(path, size)


@pytest.mark.parametrize("damage", [flip_some, cut_short, zero, Path.unlink])
def test_a_read_fetches_damaged_bytes_again(pair: Pair, damage: Callable[[Path], None]):
    oslo, lima, _ = pair
    (oslo / "file").write_bytes(DATA)
    oslo.sync()
    for segment in lima.segment_files():
        damage(segment)
    assert contents(lima.mount) == {"file": DATA}

    lima.stop()
    oslo.stop()
    lima.start()
    assert contents(lima.mount) == {"file": DATA}


def test_with_no_peer_damage_is_eio_and_verify_names_the_file(pair: Pair):
    oslo, lima, _ = pair
    (oslo / "hurt").write_bytes(DATA)
    (oslo / "whole").write_bytes(DATA[::-1])
    oslo.sync()
    oslo.stop()
    flip_bits(lima.segment_files()[0], [MIB])
    lima.restart()

    got = b""
    with (lima / "hurt").open("rb", buffering=0) as file, fails_with(errno.EIO):
        while piece := file.read(64 * KIB):
            got += piece
    assert got and DATA.startswith(got)
    assert (lima / "whole").read_bytes() == DATA[::-1]
    done = run("sitectl", "verify", lima.state)
    assert done.returncode == 1
    assert [line for line in done.stdout.splitlines() if "cannot" in line] == [
        "cannot repair: hurt"
    ]

    oslo.start()
    sitectl("verify", lima.state)
    oslo.stop()
    assert (lima / "hurt").read_bytes() == DATA


def populate(site: Site) -> None:
    chance = random.Random(0)
    for number in range(300):
        (site / str(number)).write_bytes(chance.randbytes(chance.choice([50, 5000])))
    site.wait_until_at_rest()


def explains_damage(text: str) -> bool:
    return "is damaged" in text and "sitectl rejoin" in text


@pytest.mark.parametrize("damage", [cut_short, zero, zero_all_but_the_head])
def test_a_ruined_database_is_refused_with_the_way_to_recover(
    site: Site, damage: Callable[[Path], None]
):
    populate(site)
    site.stop()
    damage(site.state / "metadata.mdb")
    segments = {path: path.read_bytes() for path in site.segment_files()}
    site.launch()
    assert site.wait() == 1
    assert explains_damage(site.log())
    assert {path: path.read_bytes() for path in site.segment_files()} == segments


def test_damage_that_trips_lmdb_itself_ends_the_daemon_with_the_way_to_recover(site: Site):
    populate(site)
    site.restart()
    hide_rows(site, lambda page: 1 if page.kind == BRANCH else len(page.rows))
    with pytest.raises(OSError):
        snapshot(site.mount)
    assert site.wait() == 1
    assert explains_damage(site.log())


@pytest.mark.parametrize("pages", [3, 30])
def test_flipped_bits_in_the_database_never_show_as_data(site: Site, pages: int):
    populate(site)
    written = snapshot(site.mount)
    site.stop()
    backup = site.state.with_name("backup")
    shutil.copytree(site.state, backup)
    database = site.state / "metadata.mdb"
    noticed = 0
    for seed in range(15):
        shutil.copytree(backup, site.state, dirs_exist_ok=True)
        chance = random.Random(seed)
        size = database.stat().st_size
        for page in chance.sample(range(2 * PAGE, size, PAGE), pages):
            flip_bits(database, chance.sample(range(page, page + PAGE), 4), chance.randrange(8))

        site.log_path.write_bytes(b"")
        process = site.launch()
        wait_until(lambda p=process: p.poll() is not None or "is running" in site.log(), "a start")
        try:
            shown = snapshot(site.mount) if "is running" in site.log() else None
        except OSError:
            shown = None
        if shown is None or not is_mounted(site.mount):
            assert site.wait() == 1 and explains_damage(site.log()), seed
            noticed += 1
        else:
            assert shown == written, seed
        site.close()
    assert noticed > 0
