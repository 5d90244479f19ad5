"""Ids, quota, limits and usage."""

import errno
import json
import os
import random
import time

import pytest
from faults import write_safely
from harness import KIB, MIB, Cluster, Pair, Site, converge, failure_of, sitectl, wait_until
from needs import NOBODY, as_user, fails_with, require_root


def owner(path) -> tuple[int, int]:
    return path.stat().st_uid, path.stat().st_gid


def usage(site: Site) -> dict:
    return json.loads(sitectl("usage", site.state, "--json"))


def map_ids(site: Site, ranges: str) -> None:
    for key in "uid-map", "gid-map":
        sitectl("set", site.state, key, ranges)


def test_sites_with_different_numbering_agree(pair: Pair):
    require_root()
    oslo, lima, _ = pair
    oslo.mount.chmod(0o1777)
    (oslo / "far").touch()
    os.chown(oslo / "far", 5000, 5000)
    oslo.sync()
    assert owner(lima / "far") == (5000, 5000)
    map_ids(oslo, "0:100000:1000")
    map_ids(lima, " 0:200000:50, 50:7050:950\n")
    assert owner(lima / "far") == owner(oslo / "far") == (NOBODY, NOBODY)

    with as_user(100050):
        (oslo / "mine").write_text("private")
        (oslo / "mine").chmod(0o600)
    (oslo / "roots").touch()
    oslo.sync()
    lima.restart()
    assert owner(lima / "mine") == (7050, 7050)
    assert owner(lima / "roots") == (NOBODY, NOBODY)
    with as_user(7050):
        assert (lima / "mine").read_text() == "private"
    with as_user(50), fails_with(errno.EACCES):
        (lima / "mine").read_text()
    with as_user(50), fails_with(errno.EOVERFLOW):
        (lima / "unowned").mkdir()
    with as_user(NOBODY), fails_with(errno.EACCES):
        (lima / "far").write_text("not nobody's")
    with fails_with(errno.EINVAL):
        os.chown(lima / "mine", 50, -1)
    os.chown(lima / "mine", 200007, -1)
    lima.sync()
    assert owner(oslo / "mine") == (100007, 100050)
    assert [each["uid"] for each in usage(oslo)["owners"]] == [0, 7, 5000, NOBODY]


def test_a_squashed_root_is_nobody(pair: Pair):
    require_root()
    site, other, _ = pair
    site.mount.chmod(0o1777)
    with as_user(50):
        (site / "closed").mkdir(0o700)
        (site / "private").touch(0o600)
        (site / "public").write_text("text")
    sitectl("set", site.state, "root-squash", "yes")
    with as_user(50):
        (site / "closed/known").touch(0o644)
    for code, call in [
        (errno.EACCES, lambda: (site / "private").read_text()),
        (errno.EACCES, lambda: (site / "public").write_text("")),
        (errno.EACCES, lambda: os.truncate(site / "public", 0)),
        (errno.EACCES, lambda: os.listdir(site / "closed")),
        (errno.EACCES, lambda: (site / "closed/known").read_text()),
        (errno.EACCES, lambda: (site / "closed/new").touch()),
        (errno.EACCES, lambda: os.setxattr(site / "public", "user.a", b"")),
        (errno.EPERM, lambda: (site / "public").chmod(0o666)),
        (errno.EPERM, lambda: (site / "public").unlink()),
        (errno.EPERM, lambda: (site / "public").rename(site / "moved")),
    ]:
        with fails_with(code):
            call()
    (site / "own").write_text("mine")
    (site / "own").chmod(0o600)
    assert owner(site / "own") == (NOBODY, NOBODY)
    with fails_with(errno.EPERM):
        os.chown(site / "own", 0, 0)
    with fails_with(errno.EPERM):
        os.setxattr(site / "own", "trusted.a", b"")
    site.sync()
    (other / "public").write_text("longer text")
    other.sync()
    assert (site / "public").read_text() == "longer text"


def test_a_quota_holds_at_every_site_and_refuses_nothing_that_was_accepted(pair: Pair):
    oslo, lima, link = pair
    sitectl("set", oslo.state, "quota", "4 MiB")
    (oslo / "first").write_bytes(bytes(MIB))
    oslo.sync()
    space = os.statvfs(lima.mount)
    assert (space.f_blocks * space.f_frsize, space.f_bavail * space.f_frsize) == (4 * MIB, 3 * MIB)

    link.cut()
    for site in oslo, lima:
        with (site / site.name).open("wb", 0) as file, fails_with(errno.EDQUOT):
            for _ in range(100):
                file.write(random.randbytes(64 * KIB))
        assert (site / site.name).stat().st_size == 3 * MIB
    link.heal()
    converge(oslo, lima)
    assert os.statvfs(lima.mount).f_bavail == 0
    assert "quota: 7 MiB used of 4 MiB" in sitectl("status", lima.state)

    with (lima / "first").open("r+b", 0) as file, (lima / "empty").open("wb", 0) as empty:
        file.write(b"an overwrite adds nothing")
        for call in [
            lambda: empty.write(b"x"),
            lambda: os.posix_fallocate(empty.fileno(), 0, MIB),
            lambda: os.copy_file_range(file.fileno(), empty.fileno(), KIB),
        ]:
            with fails_with(errno.EDQUOT):
                call()
    (lima / "oslo").unlink()
    os.truncate(lima / "lima", MIB)
    (lima / "empty").write_bytes(bytes(2 * MIB))
    sitectl("set", lima.state, "quota", "none")
    (lima / "more").write_bytes(bytes(MIB))


def test_a_keyless_host_caps_what_a_tenant_stores(cluster: Cluster):
    oslo = cluster.found("oslo")
    sitectl("set", oslo.state, "history", "0")
    host = cluster.join("host", oslo, keyless=True)
    assert "max-stored" in failure_of("set", host.state, "quota", "1G")
    sitectl("set", host.state, "max-stored", "8M")
    for number in range(20):
        write_safely(oslo / str(number), random.randbytes(MIB))
    wait_until(lambda: usage(host)["logical_bytes"] == 20 * MIB, "the host to show all")
    wait_until(lambda: oslo.peer("host")["full"], "oslo to hear that the host is full")
    wait_until(lambda: host.segment_bytes() > 7 * MIB, "the host to save what fits")
    assert host.segment_bytes() < 9 * MIB

    for number in range(15):
        (oslo / str(number)).unlink()
    oslo.sync()
    assert not host.status()["full"]


def test_usage_is_exact_and_survives_restarts(pair: Pair):
    oslo, lima, link = pair
    (oslo / "d").mkdir()
    (oslo / "d/random").write_bytes(random.randbytes(3 * MIB))
    os.link(oslo / "d/random", oslo / "again")
    (oslo / "gone").write_bytes(bytes(777))
    (oslo / "gone").unlink()
    oslo.sync()
    link.cut()
    for site in oslo, lima:
        (site / "both").write_text(site.name * 25)
    link.heal()
    converge(oslo, lima)

    before = usage(lima)
    assert (before["files"], before["directories"]) == (3, 2)
    assert before["logical_bytes"] == before["owners"][0]["logical_bytes"] == 3 * MIB + 200
    assert before["stored_bytes"] == lima.segment_bytes()
    assert 3 * MIB < before["peers"][0]["bytes_in"] < link.bytes_each_way()[1]
    assert 0 < before["peers"][0]["bytes_out"] < 100 * KIB
    link.cut()
    wait_until(lambda: not lima.peer("oslo")["connected"], "the last heartbeat to be counted")
    before = usage(lima)
    lima.kill()
    lima.start()
    assert usage(lima) == before
    assert "(3,145,928 bytes) in 3 files and 2 directories" in sitectl("usage", oslo.state)


@pytest.mark.parametrize("limited", ["oslo", "lima"])
def test_bandwidth_holds_back_a_sender_and_a_receiver(pair: Pair, limited: str):
    """How near it comes to the limit is for the simulator and the benchmark to tell."""
    oslo = pair.oslo
    sitectl("set", getattr(pair, limited).state, "bandwidth", "8 Mbit/s")
    (oslo / "f").touch()
    oslo.sync()  # The receipt tells it of lima's limit.
    began = time.monotonic()
    (oslo / "f").write_bytes(random.randbytes(3_000_000))
    oslo.sync()
    assert time.monotonic() - began > 3 / 1.05
