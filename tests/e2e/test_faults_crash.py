"""kill -9 and power loss, at the site that writes and at the one that receives."""

import random
import time
from collections.abc import Callable, Iterator

import pytest
from faults import Disk, Writer, contents, small_disk
from harness import MIB, Cluster, Site, converge, is_mounted, sitectl, wait_until

ROUNDS = 6


@pytest.fixture
def disk(cluster: Cluster) -> Iterator[Disk]:
    with small_disk(cluster, 1024 * MIB) as made:
        yield made


def crash_repeatedly(
    oslo: Site, lima: Site, victim: Site, seed: int, while_down: Callable[[], None] = lambda: None
) -> None:
    chance = random.Random(seed)
    writer = Writer(oslo / "work", seed)
    for _ in range(ROUNDS):
        goal = writer.steps + chance.randrange(1, 40)
        with writer.running():
            wait_until(lambda goal=goal: writer.steps >= goal or writer.error, "the writer")
            time.sleep(chance.random() / 20)
            assert writer.error is None
            victim.kill()
        assert victim is oslo or writer.error is None
        while_down()
        assert is_mounted(victim.mount)
        victim.start()
        writer.check()

    converge(oslo, lima)
    assert contents(lima / "work") == writer.acknowledged
    for site in oslo, lima:
        assert site.conflicts() == []
        assert " 0 damaged, 0 still missing" in sitectl("verify", site.state)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("victim", ["oslo", "lima"])
def test_a_kill_loses_nothing_acknowledged(cluster: Cluster, victim: str, seed: int):
    pair = cluster.pair()
    crash_repeatedly(pair.oslo, pair.lima, getattr(pair, victim), seed)


def test_power_loss_at_the_writer_loses_nothing_acknowledged(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo", state=disk.state)
    crash_repeatedly(oslo, cluster.join("lima", oslo), oslo, 3, disk.lose_power)


def test_power_loss_at_the_receiver_loses_nothing(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo, state=disk.state)
    crash_repeatedly(oslo, lima, lima, 4, disk.lose_power)


def test_what_sync_acknowledged_survives_power_loss_at_the_receiver(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo, state=disk.state)
    data = random.Random(0).randbytes(20 * MIB)
    (oslo / "file").write_bytes(data)
    oslo.sync()
    lima.kill()
    oslo.kill()
    disk.lose_power()
    lima.start()
    assert contents(lima.mount) == {"file": data}


def test_a_new_volume_survives_power_loss(cluster: Cluster, disk: Disk):
    oslo = cluster.site("oslo", disk.state)
    sitectl("init", oslo.state, "--site", "oslo")
    disk.lose_power()
    oslo.start()
    assert contents(oslo.mount) == {}


def test_a_write_becomes_durable_with_no_fsync_or_close(cluster: Cluster, disk: Disk):
    oslo = cluster.found("oslo", state=disk.state)
    lima = cluster.join("lima", oslo)
    data = random.Random(0).randbytes(5000)
    with (oslo / "file").open("wb", buffering=0) as file:
        file.write(data)
        # Only what is durable is sent.
        wait_until(lambda: contents(lima.mount) == {"file": data}, "the write to arrive")
        lima.kill()
        oslo.kill()
    disk.lose_power()
    oslo.start()
    assert contents(oslo.mount) == {"file": data}
