"""Relays, addresses, joins under load, and twelve daemons at once."""

import contextlib
import random
import socket
import subprocess

import pytest
from faults import Writer
from harness import KIB, Cluster, command, converge, free_address, sitectl, wait_until
from needs import require


def test_sites_that_only_dial_out_and_are_never_up_together_converge(cluster: Cluster):
    hub = cluster.found("hub")
    lima, pune = cluster.join("lima", hub), cluster.join("pune", hub)
    wait_until(lambda: "reached through hub" in sitectl("status", lima.state), "a way to pune")
    pune.stop()
    (lima / "lima").touch()
    wait_until((hub / "lima").exists, "the hub to have it")
    lima.stop()
    pune.start()
    wait_until((pune / "lima").exists, "pune to have it")
    (pune / "pune").touch()
    wait_until((hub / "pune").exists, "the hub to have the answer")
    pune.stop()
    lima.start()
    wait_until((lima / "pune").exists, "lima to have the answer")


def has_ipv6() -> bool:
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET6) as probe:
        probe.bind(("::1", 0))
        return True
    return False


@pytest.mark.parametrize("host", ["[::1]", "localhost"])
def test_ipv6_and_names_work(cluster: Cluster, host: str):
    require(host == "localhost" or has_ipv6(), "needs IPv6 on loopback")
    oslo = cluster.site("oslo")
    address = free_address().replace("127.0.0.1", host)
    sitectl("init", oslo.state, "--site", "oslo", "--listen", address)
    oslo.start()
    lima = cluster.join("lima", oslo)
    (lima / "file").touch()
    converge(oslo, lima)
    assert lima.peer("oslo")["address"] == address


def test_an_address_can_change(cluster: Cluster):
    oslo = cluster.found("oslo")
    lima, pune = cluster.join("lima", oslo, listen=True), cluster.join("pune", oslo)
    converge(oslo, lima, pune)

    def move_oslo() -> str:
        oslo.stop()
        address = free_address()
        (oslo.state / "settings.toml").write_text(f'listen = "{address}"')
        oslo.start()
        return address

    address = move_oslo()
    wait_until(lambda: pune.peer("oslo")["address"] == address, "pune to hear through lima")
    lima.stop()
    sitectl("dial", pune.state, "oslo", move_oslo())  # No one is left to tell it.
    (oslo / "file").touch()
    wait_until((pune / "file").exists, "pune to find oslo")


@pytest.mark.parametrize("fault", ["cut", "sponsor killed", "newcomer killed"])
def test_a_join_of_a_volume_that_is_being_written_resumes(cluster: Cluster, fault: str):
    oslo = cluster.found("oslo", delay="10ms", rate="8mbit")
    for number in range(10_000):
        (oslo / str(number)).touch()
    oslo.wait_until_drained()
    lima = cluster.site("lima")
    join = "join", lima.state, oslo.invite(), "--site", "lima"

    def write_slowly(name: str) -> subprocess.Popen[bytes]:
        loop = f"while echo x >> '{oslo / name}'; do sleep 0.01; done"
        return subprocess.Popen(["sh", "-c", loop], stderr=subprocess.DEVNULL)

    with contextlib.ExitStack() as stack:

        def started(process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        started(write_slowly("log"))
        joining = started(subprocess.Popen(command("sitectl", *join)))
        wait_until(lambda: oslo.link.relayed_bytes() > 300 * KIB, "the copy to be under way")
        assert joining.poll() is None
        if fault == "cut":
            oslo.link.cut()
            oslo.link.heal()
        elif fault == "sponsor killed":
            oslo.kill()
            oslo.start()
            started(write_slowly("log2"))
        else:
            joining.kill()
            joining.wait()
            joining = started(subprocess.Popen(command("sitectl", *join)))
        assert joining.wait(120) == 0
    lima.start()
    converge(oslo, lima)


def test_twelve_daemons_in_four_sites_converge_through_kills_and_cuts(cluster: Cluster):
    nodes = [cluster.found("a", delay="5ms")]
    for name in "a2", "a3", "b", "b2", "b3", "c", "c2", "c3", "d", "d2", "d3":
        nodes.append(cluster.join(name, nodes[0], at=name[0], delay="5ms"))
    writers = [Writer(node / node.name, seed) for seed, node in enumerate(nodes)]
    chance = random.Random(1)
    for round_number in range(4):
        victim = chance.randrange(len(nodes))
        site = chance.choice("abcd")
        links = [node.link for node in nodes if (node.name[0] == site) == (round_number % 2 == 0)]
        goals = [writer.steps + 3 for writer in writers]
        for node in nodes:
            (node / "shared").write_text(f"{node.name} {round_number}")
        with contextlib.ExitStack() as stack:
            for writer in writers:
                stack.enter_context(writer.running())
            for link in links:
                link.cut()
            wait_until(
                lambda goals=goals: all(w.steps >= g for w, g in zip(writers, goals, strict=True)),
                "every node to write",
            )
            nodes[victim].kill()
        nodes[victim].start()
        writers[victim].check()
        for link in links:
            link.heal()
    converge(*nodes)
    for node, writer in zip(nodes, writers, strict=True):
        writer.check()
        node.wait_until_at_rest()
    sitectl("verify", nodes[0].state)
