"""A branch office: a cache on a real mount, online, offline, and after a long absence."""

import errno
import fcntl
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest
from faults import contents, small_disk
from harness import (
    KIB,
    MIB,
    PATIENCE_SECONDS,
    Cluster,
    Pair,
    Site,
    command,
    converge,
    failure_of,
    is_mounted,
    run,
    sitectl,
    wait_until,
)
from needs import fails_with, require_root

SIZE = 16 * MIB


def noise(seed, length=2 * MIB):
    return random.Random(ascii(seed)).randbytes(length)


@pytest.fixture
def branch(cluster: Cluster) -> Pair:
    return cluster.pair(delay="5ms", cache="16M")


@pytest.fixture
def far_branch(cluster: Cluster) -> Pair:
    """Each step of a rejoin lasts long enough to be caught."""
    return cluster.pair(delay="100ms", rate="40mbit", cache="16M")


def serve(oslo: Site, *names: str, length: int = 2 * MIB) -> None:
    for name in names:
        (oslo / name).parent.mkdir(exist_ok=True, parents=True)
        (oslo / name).write_bytes(noise(name, length))
    oslo.sync()


def start_offline(branch: Pair) -> None:
    branch.lima.stop()
    branch.link.cut()
    branch.lima.start()


def test_the_tree_shows_at_once_and_bytes_come_when_read(branch: Pair):
    oslo, lima, link = branch
    serve(oslo, "d/large", length=3 * SIZE)
    assert (lima / "d/large").stat().st_size == 3 * SIZE
    with (lima / "d/large").open("rb", buffering=0) as file:
        file.seek(SIZE)
        assert file.read(4 * KIB) == noise("d/large", 3 * SIZE)[SIZE : SIZE + 4 * KIB]
    assert link.relayed_bytes() < MIB

    assert (lima / "d/large").read_bytes() == noise("d/large", 3 * SIZE)
    assert lima.segment_bytes() <= SIZE * 1.1
    wait_until(lambda: lima.segment_bytes() > SIZE / 2, "what was read is on the disk")
    assert " 0 damaged, 0 still missing" in sitectl("verify", lima.state)
    report = sitectl("status", lima.state)
    assert "node: lima (cache)" in report and " used of 16 MiB" in report and "hit rate" in report


def test_a_remote_change_replaces_only_what_it_touched(branch: Pair):
    oslo, lima, link = branch
    serve(oslo, "file", length=8 * MIB)
    (lima / "file").read_bytes()
    lima.restart()
    before = link.relayed_bytes()
    with (oslo / "file").open("r+b") as file:
        file.seek(MIB)
        file.write(noise(1, 4 * KIB))
    converge(oslo, lima)
    assert link.relayed_bytes() - before < 100 * KIB


def test_a_walk_over_small_files_seldom_waits(branch: Pair):
    oslo, lima, _ = branch
    names = [f"tree/{folder}/{number}" for folder in range(20) for number in range(20)]
    serve(oslo, *names, length=4 * KIB)
    subprocess.run(["grep", "-r", "absent", lima / "tree"], check=False)
    cache = lima.cache()
    assert cache["hits"] + cache["misses"] >= len(names)
    assert cache["misses"] < len(names) / 4


def test_hot_and_pinned_files_outlast_a_scan(branch: Pair):
    oslo, lima, _ = branch
    serve(oslo, "hot", "cold", "pinned/old")
    serve(oslo, "scan", length=4 * SIZE)
    assert sitectl("pin", lima.state, "pinned") == "Pinned pinned: 2 MiB.\n"
    serve(oslo, "pinned/later/new")
    for name in "cold", "hot", "hot", "scan":
        (lima / name).read_bytes()
        os.statvfs(lima.mount)  # Lest the next open overtake this close, which makes them one use.

    start_offline(branch)
    for name in "hot", "pinned/old", "pinned/later/new":
        assert (lima / name).read_bytes() == noise(name)
    with fails_with(errno.EIO):
        (lima / "cold").read_bytes()


def test_paths_are_taken_as_people_give_them(branch: Pair):
    oslo, lima, _ = branch
    odd = os.fsdecode(b"a/\xff\nx")
    serve(oslo, "a/b/f", odd, length=KIB)
    (oslo / "link").symlink_to("a/b")
    oslo.sync()
    for path, cwd in [
        ("a/b", "/"),
        ("/a/b/", "/"),
        ("./a//b", "/"),
        (lima / "a/b", "/"),
        ("link", "/"),
        (".", lima / "a/b"),
        ("b", lima / "a"),
        ("a/b", lima / "a"),
    ]:
        subprocess.run(command("sitectl", "pin", lima.state, path), cwd=cwd, check=True)
        assert [pin["path"] for pin in lima.cache()["pins"]] == ["a/b"], path
        assert "as a part of /a/b" in failure_of("unpin", lima.state, "a/b/f")
        assert sitectl("unpin", lima.state, "a").startswith("Unpinned")
    sitectl("pin", lima.state, os.fsencode(odd))
    assert "pin: a/\\xff\\nx\n" in sitectl("status", lima.state)
    assert "there is no absent" in failure_of("pin", lima.state, "absent")
    assert "not in the volume" in failure_of("pin", lima.state, "../x")
    assert "is a server" in failure_of("pin", oslo.state, "a")


def test_what_cannot_fit_is_refused_until_the_cache_is_larger(branch: Pair):
    oslo, lima, _ = branch
    serve(oslo, "large", length=20 * MIB)
    for verb in "pin", "prefetch":
        assert "needs 20 MiB, and this cache of 16 MiB" in failure_of(verb, lima.state, "large")
    assert lima.cache()["pins"] == [] and lima.segment_bytes() == 0

    settings = lima.state / "settings.toml"
    settings.write_bytes(b"\xef\xbb\xbfcache-size = '16M' # mine\r\n")
    sitectl("set", lima.state, "cache-size", "0.5 GiB")
    assert settings.read_bytes() == b'\xef\xbb\xbfcache-size = "512M" # mine\r\n'
    sitectl("prefetch", lima.state, "large")
    start_offline(branch)
    assert sitectl("get", lima.state, "cache-size") == "512M\n"
    assert (lima / "large").read_bytes() == noise("large", 20 * MIB)

    sitectl("pin", lima.state, "large")
    assert "20 MiB is pinned" in failure_of("set", lima.state, "cache-size", "16M")
    sitectl("unpin", lima.state, "large")
    wait_until(lambda: lima.cache()["pinned_bytes"] == 0, "the survey")
    sitectl("set", lima.state, "cache-size", "16M")
    wait_until(lambda: lima.segment_bytes() <= SIZE, "eviction")


def test_work_goes_on_offline_and_merges(branch: Pair):
    oslo, lima, link = branch
    serve(oslo, "edited", "replaced", "renamed", "deleted", "missed")
    start_offline(branch)
    with ThreadPoolExecutor() as pool:
        miss = pool.submit((lima / "missed").read_bytes)
        wait_until(lambda: lima.cache()["misses"], "the read")
        (lima / "new").write_bytes(noise("new"))
        assert not miss.done()
        with fails_with(errno.EIO):
            miss.result()
    with (lima / "edited").open("r+b", buffering=0) as file:
        file.seek(1001)
        file.write(b"x" * 5000)
    (lima / "replaced").write_bytes(b"short")
    (lima / "renamed").rename(lima / "moved")
    (lima / "deleted").unlink()
    assert lima.cache()["unsent_bytes"] > 2 * MIB
    sitectl("sync", oslo.state, "--timeout", int(PATIENCE_SECONDS))

    link.heal()
    converge(lima, oslo)
    edited = noise("edited")
    assert contents(oslo.mount) == {
        "edited": edited[:1001] + b"x" * 5000 + edited[6001:],
        "replaced": b"short",
        "moved": noise("renamed"),
        "missed": noise("missed"),
        "new": noise("new"),
    }
    wait_until(lambda: lima.cache()["unsent_bytes"] == 0, "the bytes to be safe")


def test_appends_do_not_wait_for_a_read_that_waits_for_a_peer(branch: Pair):
    oslo, lima, _ = branch
    serve(oslo, "log")
    start_offline(branch)
    with (
        open(lima / "log", "ab", buffering=0) as log,
        open(lima / "log", "r+b", buffering=0) as file,
        open(lima / "other", "ab", buffering=0) as other,
        ThreadPoolExecutor() as pool,
    ):
        log.write(b"1")
        assert os.pread(file.fileno(), 1, 2 * MIB) == b"1"
        misses = lima.cache()["misses"]
        miss = pool.submit(os.pread, file.fileno(), 1, 0)
        wait_until(lambda: lima.cache()["misses"] > misses, "the read")
        log.write(b"2")
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        file.write(b"3")  # All its pages are to be dropped now, which does wait.
        other.write(b"4")
        assert not wait([miss], timeout=0.1).done
        with fails_with(errno.EIO):
            miss.result()


def test_a_large_write_streams_through_and_offline_is_refused(branch: Pair):
    oslo, lima, link = branch
    data = noise(0, 4 * SIZE)
    sizes = []
    with (lima / "online").open("wb", buffering=0) as file:
        for at in range(0, len(data), MIB):
            file.write(data[at : at + MIB])
            sizes.append(lima.segment_bytes())
    assert max(sizes) <= SIZE * 1.1
    lima.sync()
    assert (oslo / "online").read_bytes() == data

    link.cut()
    data = noise(1, 2 * SIZE)
    with fails_with(errno.ENOSPC):
        (lima / "offline").write_bytes(data)
    assert "full of pinned and unsent data" in sitectl("status", lima.state)
    (lima / "folder").mkdir()
    written = (lima / "offline").stat().st_size
    assert written > SIZE / 2
    lima.restart()
    link.heal()
    lima.sync()
    assert (oslo / "offline").read_bytes() == data[:written]


def test_a_read_finishes_from_another_server(cluster: Cluster):
    oslo = cluster.found("oslo", delay="5ms", rate="40mbit")
    pune = cluster.join("pune", oslo, listen=True)
    lima = cluster.join("lima", oslo, at="oslo", cache="64M")
    serve(oslo, "large", length=SIZE)
    wait_until(lambda: lima.peer("pune")["connected"], "the second server")
    with (lima / "large").open("rb") as file:
        start = file.read(MIB)
        oslo.kill()
        assert lima.cache()["used_bytes"] < SIZE
        assert start + file.read() == noise("large", SIZE)
    (lima / "after").touch()
    wait_until((pune / "after").exists, "the cache's log to take the other way")


def test_mistakes_in_joining_cost_no_token(cluster: Cluster, site: Site):
    lima = cluster.site("lima")
    token = site.invite()
    join = ["join", lima.state, token, "--site", "lima"]
    assert "without --cache" in failure_of(*join, "--cache-size", "1G")
    for size in "1M", "much":
        done = run("sitectl", *join, "--cache-size", size)
        assert done.returncode == 2 and "--cache-size" in done.stderr
    sitectl(*join)

    pune = cluster.site("pune")
    sitectl("join", pune.state, site.invite("--cache"), "--site", "pune")
    pune.start()
    assert sitectl("get", pune.state, "cache-size") == "10G\n"
    assert "a cache cannot invite" in failure_of("invite", pune.state)
    assert "a cache cannot remove" in failure_of("remove", pune.state, "lima")


def lapse(branch: Pair) -> None:
    oslo, _, link = branch
    assert sitectl("get", oslo.state, "max-absence") == "30d\n"
    link.cut()
    sitectl("set", oslo.state, "max-absence", "1s")
    wait_until(lambda: oslo.status()["removed"], "the removal")
    sitectl("set", oslo.state, "max-absence", "1h")
    oslo.wait_until_at_rest()


def await_mark(site: Site, mark: str) -> None:
    while not (site.state / mark).exists():
        assert "the rejoin is done" not in site.log()
        time.sleep(0.001)


def is_readable(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def test_a_lapsed_cache_rejoins_by_itself_once_its_files_are_closed(branch: Pair):
    oslo, lima, link = branch
    serve(oslo, "pinned/file", "deleted")
    sitectl("pin", lima.state, "pinned")
    lapse(branch)
    (oslo / "deleted").unlink()
    (oslo / "news").touch()
    with (lima / "work").open("wb", buffering=0) as file:
        link.heal()
        wait_until(lambda: "rejoins by itself" in lima.status()["outcast"], "the news")
        file.write(noise("work"))
        _, before = link.bytes_each_way()
    wait_until(lambda: is_readable(lima / "news"), "the rejoin")

    converge(lima, oslo)
    assert sorted(os.listdir(oslo.mount)) == ["news", "pinned", "work"]
    assert (oslo / "work").read_bytes() == noise("work")
    assert [pin["path"] for pin in lima.cache()["pins"]] == ["pinned"]
    assert link.bytes_each_way()[1] - before < MIB
    assert not (lima.state / "readmission").exists()
    wait_until(lambda: not list(lima.state.glob("former.*")), "the old node to go")
    assert lima.status()["kept_nodes"] == []


def test_no_write_slips_under_the_mount_meanwhile(branch: Pair):
    require_root()
    _, lima, link = branch
    lapse(branch)
    link.heal()
    made = []
    while lima.log().count("is running") < 2:
        with suppress(OSError):
            (lima / str(len(made))).mkdir()
            made.append(str(len(made)))
            time.sleep(0.01)
    lima.stop()
    assert os.listdir(lima.mount) == []
    lima.start()
    assert sorted(os.listdir(lima.mount)) == sorted(made)


def test_a_cache_that_fills_its_disk_makes_room_to_rejoin(cluster: Cluster):
    oslo = cluster.found("oslo", delay="0")
    assert oslo.link is not None
    with small_disk(cluster, 128 * MIB) as disk:
        lima = cluster.join("lima", oslo, cache="1G", state=disk.state)
        serve(oslo, "large", length=128 * MIB)
        assert (lima / "large").read_bytes() == noise("large", 128 * MIB)
        lapse(Pair(oslo, lima, oslo.link))
        (lima / "work").write_bytes(noise("work"))
        oslo.link.heal()
        wait_until((oslo / "work").exists, "the rejoin")
        wait_until(lambda: lima.log().count("is running") == 2, "the mount")
        lima.sync()
        assert (oslo / "work").read_bytes() == noise("work")


def test_a_rejoin_that_is_cut_off_for_too_long_starts_over(far_branch: Pair):
    oslo, lima, link = far_branch
    lapse(far_branch)
    (lima / "work").write_bytes(noise("work", 8 * MIB))
    link.heal()
    await_mark(lima, "former.1")
    lima.kill()
    link.cut()
    sitectl("set", oslo.state, "max-absence", "1s")
    wait_until(lambda: len(oslo.status()["removed"]) == 2, "the second removal")
    sitectl("set", oslo.state, "max-absence", "1h")
    (oslo / "news").touch()
    link.heal()
    lima.launch()
    wait_until(lambda: is_readable(lima / "news"), "the rejoin")
    converge(lima, oslo)
    assert contents(oslo.mount) == {"news": b"", "work": noise("work", 8 * MIB)}


@pytest.mark.parametrize("mark", ["successor", "former.1"])
def test_a_kill_in_the_middle_of_that_loses_nothing(far_branch: Pair, mark: str):
    oslo, lima, link = far_branch
    lapse(far_branch)
    (oslo / "news").touch()
    (lima / "work").write_bytes(noise("work", 8 * MIB))
    link.heal()
    await_mark(lima, mark)
    lima.kill()
    assert is_mounted(lima.mount)
    lima.launch()
    wait_until(lambda: is_readable(lima / "news"), "the rejoin")
    converge(lima, oslo)
    assert contents(oslo.mount) == {"news": b"", "work": noise("work", 8 * MIB)}


def test_a_lapsed_cache_that_is_removed_stays_out(branch: Pair):
    oslo, lima, link = branch
    lapse(branch)
    assert "rejoins by itself unless you remove it" in sitectl("status", oslo.state)
    sitectl("remove", oslo.state, "lima")
    link.heal()
    assert "sitectl rejoin" in wait_until(lambda: lima.status()["outcast"], "the news")
    assert oslo.status()["removed"][0]["lapsed"] is False
