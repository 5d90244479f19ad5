"""Removing members, keyless servers, and recovery."""

import os
import subprocess

import pytest
from faults import contents, disk_usage
from harness import (
    MIB,
    Cluster,
    Pair,
    converge,
    failure_of,
    run,
    sitectl,
    wait_until,
    wait_until_connected,
)


def test_a_live_node_delivers_its_work_and_is_told(cluster: Cluster):
    oslo, lima, _ = cluster.pair(delay="20ms", rate="50mbit")
    data = os.urandom(10 * MIB)
    (lima / "file").write_bytes(data)
    assert "delivered" in sitectl("remove", oslo.state, "lima")
    assert (oslo / "file").read_bytes() == data

    wait_until(lambda: "removed by oslo" in lima.status()["outcast"], "lima to be told")
    (lima / "unsent").write_text("kept")
    oslo.stop()
    lima.restart()
    assert "sitectl rejoin" in sitectl("status", lima.state)
    assert "removed by oslo" in failure_of("sync", lima.state)
    assert (lima / "unsent").read_text() == "kept"
    oslo.start()
    oslo.wait_until_at_rest()
    assert os.listdir(oslo.mount) == ["file"]
    assert "already been removed" in failure_of("remove", oslo.state, "lima")


def test_removing_a_dead_node_frees_the_queue_and_the_space(cluster: Cluster):
    oslo = cluster.found("oslo")
    lima, pune = cluster.join("lima", oslo), cluster.join("pune", oslo)
    sitectl("set", oslo.state, "history", "0")
    wait_until_connected(pune, oslo)
    pune.kill()
    (oslo / "file").write_bytes(os.urandom(40 * MIB))
    (oslo / "file").unlink()
    wait_until(lambda: not oslo.peer("pune")["connected"], "pune to count as away")
    status = sitectl("status", oslo.state)
    assert "waiting for pune" in status and f"sitectl remove {oslo.state} pune" in status
    (lima / "more").touch()
    assert "timed out waiting for pune (away" in failure_of("sync", lima.state, "--timeout", 3)

    sitectl("remove", lima.state, "pune")
    converge(oslo, lima)
    for site in oslo, lima:
        site.wait_until_at_rest()
        wait_until(lambda s=site: disk_usage(s) < 10 * MIB, "the space")
    assert [(each["name"], each["by"]) for each in oslo.status()["removed"]] == [("pune", "lima")]


def test_a_removed_node_that_only_listens_is_told_too(pair: Pair):
    oslo, lima, _ = pair
    oslo.stop()
    sitectl("remove", lima.state, "oslo")
    oslo.start()
    wait_until(lambda: "removed by lima" in oslo.status()["outcast"], "oslo to be told")
    assert "removed by lima" in failure_of("invite", oslo.state)


def test_a_node_removes_itself(pair: Pair):
    oslo, lima, _ = pair
    (lima / "file").write_text("last")
    sitectl("remove", lima.state, "lima")
    lima.stop()
    assert (oslo / "file").read_text() == "last"
    oslo.wait_until_at_rest()
    assert "last server" in failure_of("remove", oslo.state, "oslo")
    assert "not a member" in failure_of("remove", oslo.state, "nobody")


def test_a_minority_needs_force_and_a_split_says_so(cluster: Cluster):
    oslo = cluster.found("oslo", delay="0")
    lima, _ = cluster.join("lima", oslo), cluster.join("pune", oslo)
    oslo.sync()
    oslo.link.cut()
    assert "--force" in failure_of("remove", lima.state, "oslo")
    sitectl("remove", lima.state, "oslo", "--force")
    sitectl("remove", oslo.state, "lima", "--force")
    oslo.link.heal()
    for site in oslo, lima:
        wait_until(lambda s=site: "split in two" in sitectl("status", s.state), "the split")


def test_a_keyless_server_does_all_but_read_and_change(cluster: Cluster):
    oslo = cluster.found("oslo", delay="0")
    host = cluster.join("host", oslo, listen=True, keyless=True)
    lima = cluster.join("lima", oslo)
    converge(oslo, lima)
    oslo.link.cut()  # From here on, all passes through the host.
    for site in oslo, lima:
        (site / "secret-name").write_text(f"secret text of {site.name}" * 100)
    (oslo / "big").write_bytes(os.urandom(40 * MIB))
    converge(oslo, lima)
    assert host.status()["conflicts"] == 1
    assert oslo.peer("host")["role"] == "keyless"
    sitectl("set", lima.state, "history", "0")
    (lima / "big").unlink()
    wait_until(lambda: disk_usage(host) < 10 * MIB, "the host to compact")
    host.wait_until_at_rest()
    assert "peer oslo: agrees" in sitectl("verify", host.state)

    for arguments in ["invite"], ["invite", "--recovery"], ["conflicts"]:
        assert "keyless server cannot" in failure_of(arguments[0], host.state, *arguments[1:])
    assert "keyless server cannot" in failure_of("remove", host.state, "lima", "--force")
    assert "keyless server cannot" in failure_of("set", host.state, "history", "1h")
    host.stop()
    mounting = run("patchfsd", host.state, host.mount)
    assert mounting.returncode == 1 and "keyless server cannot mount" in mounting.stderr
    assert not (host.state / "volume.key").exists()
    key = (oslo.state / "volume.key").read_bytes()[16:48]
    for path in filter(os.path.isfile, host.state.rglob("*")):
        assert b"secret" not in path.read_bytes() and key not in path.read_bytes()


def test_a_keyless_server_repairs_from_its_peers(cluster: Cluster):
    oslo = cluster.found("oslo")
    host = cluster.join("host", oslo, keyless=True)
    (oslo / "file").write_bytes(os.urandom(MIB))
    oslo.sync()
    oslo.stop()
    subprocess.run(["truncate", "--size=100", *host.segment_files()], check=True)
    assert "cannot repair: inode" in run("sitectl", "verify", host.state).stdout
    oslo.start()
    wait_until(lambda: host.status()["missing_chunks"] == 0, "the repair")
    sitectl("verify", host.state)


@pytest.mark.parametrize("host_joins", ["before", "after"])
def test_a_volume_is_recovered_from_a_keyless_server(cluster: Cluster, host_joins: str):
    oslo = cluster.found("oslo")
    replaced = oslo.invite("--recovery")
    if host_joins == "after":
        token = oslo.invite("--recovery")
    host = cluster.join("host", oslo, listen=True, keyless=True)
    other = cluster.join("other", oslo, keyless=True)
    if host_joins == "before":
        token = oslo.invite("--recovery")
    data = os.urandom(MIB)
    (oslo / "file").write_bytes(data)
    oslo.sync()
    oslo.kill()

    via = ["--via", host.status()["contact"]]
    kyiv = cluster.site("kyiv")
    assert "replaced" in failure_of("join", kyiv.state, replaced, "--site", "kyiv", *via)
    for site in kyiv, cluster.site("rome"):
        sitectl("join", site.state, token, "--site", site.name, *(via * (host_joins == "after")))
        site.start()
        assert contents(site.mount) == {"file": data}
    sitectl("remove", kyiv.state, "oslo")
    (kyiv / "more").touch()
    kyiv.sync()
    other.wait_until_at_rest()
