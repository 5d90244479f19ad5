"""What is written at one site arrives at the others, through cuts and restarts."""

import os
import random
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    KIB,
    MIB,
    Cluster,
    Pair,
    Site,
    assert_same_trees,
    command,
    converge,
    run,
    sitectl,
    snapshot,
    wait_until,
)


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


def plant(top: Path, seed: int = 0) -> None:
    """A small tree with one of each thing."""
    (top / "deep/er").mkdir(parents=True)
    for number, size in enumerate([0, 1, 100, 5000, 300 * KIB, 3 * MIB]):
        (top / f"deep/file{number}").write_bytes(noise(size, seed + number))
    (top / os.fsdecode(b"odd \n\xff name")).write_text("odd")
    (top / "symlink").symlink_to("deep/file2")
    (top / "deep/er/hard link").hardlink_to(top / "deep/file3")
    os.mkfifo(top / "fifo")
    (top / "deep/file2").chmod(0o640)
    os.utime(top / "deep/file1", ns=(1_234_567_890_123_456_789, 987_654_321_987_654_321))
    os.setxattr(top / "deep/file4", "user.colour", b"red")


def segment_bytes(site: Site) -> int:
    return sum(path.stat().st_size for path in site.segment_files())


def test_changes_travel_both_ways_and_the_queue_drains(cluster: Cluster):
    oslo, lima, _ = cluster.pair(delay="40ms")
    plant(oslo / "tree")
    oslo.sync()
    assert (lima / "tree/deep/file5").read_bytes() == noise(3 * MIB, 5)
    assert_same_trees(oslo, lima)

    (lima / "tree/deep").rename(lima / "moved")
    (lima / "moved/file0").unlink()
    os.truncate(lima / "moved/file5", 1000)
    with (lima / "moved/file1").open("ab") as file:
        file.write(b"more")
    lima.sync()
    assert (oslo / "moved/file5").read_bytes() == noise(3 * MIB, 5)[:1000]
    assert_same_trees(oslo, lima)

    for site in oslo, lima:
        site.wait_until_drained()
    assert_same_trees(oslo, lima)
    assert oslo.conflicts() == []


def test_a_change_arrives_without_sync(pair: Pair):
    assert not (pair.lima / "news").exists()
    (pair.oslo / "news").write_text("fresh")
    wait_until((pair.lima / "news").exists, "the name")
    wait_until(lambda: (pair.lima / "news").read_text() == "fresh", "the bytes")


def test_all_survives_a_restart_of_both_with_work_undelivered(pair: Pair):
    oslo, lima, _ = pair
    plant(oslo / "delivered")
    oslo.sync()
    lima.stop()
    plant(oslo / "undelivered", seed=10)
    written = snapshot(oslo.mount)
    oslo.restart()
    assert snapshot(oslo.mount) == written
    lima.start()
    oslo.sync()
    assert snapshot(lima.mount) == written
    (lima / "reply").write_text("back")
    lima.sync()
    assert (oslo / "reply").read_text() == "back"


def test_a_transfer_resumes_where_it_was_cut(cluster: Cluster):
    oslo, lima, link = cluster.pair(delay="10ms", rate="80mbit")
    size = 24 * MIB
    (oslo / "large").write_bytes(noise(size))
    wait_until(lambda: link.relayed_bytes() > size // 2, "half of the file")
    link.cut()
    assert link.relayed_bytes() < size
    (lima / "meanwhile").write_text("lima")

    waited = run("sitectl", "sync", oslo.state, "--timeout", "0.3")
    assert waited.returncode == 1
    assert "waiting for lima" in waited.stderr

    link.heal()
    converge(oslo, lima)
    assert (lima / "large").read_bytes() == noise(size)
    assert link.relayed_bytes() < 1.3 * size


def test_status_and_log_tell_of_a_peer_that_is_away(pair: Pair):
    oslo, lima, link = pair
    converge(oslo, lima)
    assert "peer: lima (server)" in sitectl("status", oslo.state)
    wait_until(lambda: oslo.log().endswith("peer lima is connected\n"), "the log to tell")
    link.cut()
    (oslo / "file").write_text("text")
    wait_until(lambda: oslo.log().endswith("peer lima is away\n"), "the log to tell")
    text = sitectl("status", oslo.state)
    assert "waiting for lima" in text
    assert "state: away for" in text
    (peer,) = oslo.status()["peers"]
    assert (peer["connected"], peer["holds_queue"]) == (False, True)
    assert peer["behind_patches"] > 0

    link.heal()
    oslo.wait_until_drained()
    assert "queue: empty" in sitectl("status", oslo.state)


def test_the_log_tells_of_a_peer_that_is_away_from_the_start(pair: Pair):
    oslo, lima, _ = pair
    lima.stop()
    oslo.restart()
    wait_until(lambda: "peer lima is away" in oslo.log().split("stopping")[1], "the log to tell")


def test_the_log_tells_of_a_peer_that_was_reached_through_another(cluster: Cluster):
    oslo = cluster.found("oslo")
    lima, pune = cluster.join("lima", oslo), cluster.join("pune", oslo)
    wait_until(lambda: "peer pune is reached through others" in lima.log(), "the log to tell")
    pune.stop()
    wait_until(lambda: "peer pune is away" in lima.log().split("through others")[-1], "that too")


def test_a_newcomer_gets_a_volume_that_holds_data(cluster: Cluster):
    oslo = cluster.found("oslo", delay="10ms")
    plant(oslo / "retired")
    for number in range(2000):
        (oslo / f"retired/{number}").write_text(str(number) * 50)
    oslo.wait_until_drained()
    plant(oslo / "fresh", seed=10)
    oslo.sync()
    lima = cluster.join("lima", oslo)
    assert_same_trees(oslo, lima)

    oslo.sync()
    written = snapshot(oslo.mount)
    oslo.stop()
    lima.restart()
    assert snapshot(lima.mount) == written


def test_writes_all_over_a_file_arrive_and_leave_the_rest(pair: Pair):
    oslo, lima, _ = pair
    chance = random.Random(0)
    expected = bytearray(noise(2 * MIB))
    (oslo / "image").write_bytes(expected)
    with (oslo / "image").open("r+b", buffering=0) as file:
        for _ in range(2000):
            at = chance.randrange(len(expected))
            block = chance.randbytes(chance.choice([1, 100, 4 * KIB, 20 * KIB]))
            os.pwrite(file.fileno(), block, at)
            expected[at : at + len(block)] = block
            assert os.fstat(file.fileno()).st_blocks == -(-len(expected) // 512)
    oslo.sync()
    oslo.restart()
    for site in oslo, lima:
        is_right = (site / "image").read_bytes() == expected
        assert is_right, site.name


@pytest.mark.parametrize("resumed_by", ["join", "patchfsd"])
def test_an_interrupted_join_resumes(cluster: Cluster, resumed_by: str):
    oslo = cluster.found("oslo", delay="100ms")
    plant(oslo / "tree")
    lima = cluster.site("lima")
    join = ["join", lima.state, oslo.invite(), "--site", "lima"]
    with subprocess.Popen(command("sitectl", *join), stderr=subprocess.PIPE, text=True) as joining:
        # Several slow round trips lie between this moment and the end.
        wait_until((lima.state / "control.sock").exists, "the welcome")
        joining.send_signal(signal.SIGINT)
        message = joining.communicate()[1]
    assert joining.returncode == 1
    assert "Resume it with the same command, or with `patchfsd" in message

    if resumed_by == "join":
        sitectl(*join)
    lima.start()
    converge(oslo, lima)
    assert len(oslo.status()["peers"]) == 1
    lima.stop()
    assert "already a state directory" in run("sitectl", *join).stderr


def test_a_join_that_is_killed_before_the_answer_keeps_its_key(cluster: Cluster):
    oslo, lima = cluster.found("oslo", delay="0"), cluster.site("lima")
    join = ["join", lima.state, oslo.invite(), "--site", "lima"]
    oslo.link.cut()
    with subprocess.Popen(command("sitectl", *join)) as joining:
        wait_until((lima.state / "joining").exists, "the knock")
        joining.kill()
    key = (lima.state / "node.key").read_bytes()
    oslo.link.heal()
    sitectl(*join)
    assert (lima.state / "node.key").read_bytes() == key


def test_three_nodes_converge(cluster: Cluster):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo, listen=True)
    plant(lima / "early")
    pune = cluster.join("pune", lima)
    sites = oslo, lima, pune
    for seed, site in enumerate(sites):
        plant(site / site.name, seed=10 * seed)
    converge(*sites)
    assert sorted(os.listdir(pune.mount)) == ["early", "lima", "oslo", "pune"]

    lima.stop()
    (pune / "without lima").write_text("pune")
    wait_until((oslo / "without lima").exists, "pune's file at oslo")
    lima.start()
    converge(*sites)
    for site in sites:
        site.wait_until_drained()


def test_a_node_without_a_mount_stores_and_relays(cluster: Cluster):
    hub = cluster.found("hub")
    lima, pune = cluster.join("lima", hub), cluster.join("pune", hub)
    hub.stop()
    hub.start(mount=False)
    plant(lima / "tree")
    converge(lima, pune)
    assert (pune / "tree/deep/file5").read_bytes() == noise(3 * MIB, 5)


def test_a_small_write_into_a_large_file_costs_little(pair: Pair):
    oslo, lima, link = pair
    (oslo / "large").write_bytes(noise(32 * MIB))
    oslo.sync()
    for site in oslo, lima:
        site.wait_until_drained()
    stored = [segment_bytes(site) for site in (oslo, lima)]
    relayed = link.relayed_bytes()

    # Many, so that heartbeats do not count for much.
    writes = 100
    with (oslo / "large").open("r+b", buffering=0) as file:
        for number in range(writes):
            os.pwrite(file.fileno(), noise(4 * KIB, 1 + number), number * 300_001)
    oslo.sync()

    assert 4 * KIB <= (link.relayed_bytes() - relayed) / writes < 5 * KIB
    for site, before in zip((oslo, lima), stored, strict=True):
        assert 4 * KIB <= (segment_bytes(site) - before) / writes < 5 * KIB
    assert_same_trees(oslo, lima)


def test_no_name_or_content_reaches_a_state_directory_or_a_log(pair: Pair):
    oslo, lima, _ = pair
    secret = "xyzzy-plugh"
    folder = oslo / f"{secret}-folder"
    folder.mkdir()
    (folder / f"{secret}-tiny").write_text(secret)
    (folder / f"{secret}-large").write_bytes(noise(MIB) + secret.encode() + noise(MIB, 1))
    (folder / f"{secret}-link").symlink_to(secret)
    os.setxattr(folder, f"user.{secret}", secret.encode())
    converge(oslo, lima)

    for site in oslo, lima:
        site.stop()
        files = [path for path in site.state.rglob("*") if path.is_file()]
        stored = b"".join(path.read_bytes() for path in [*files, site.log_path])
        assert len(stored) > 2 * MIB
        assert secret.encode() not in stored
        assert noise(MIB)[1000:1032] not in stored
