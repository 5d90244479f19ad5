"""Restored backups, clones, damaged stores and removed nodes, and their way back."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from faults import contents, small_disk, write_safely
from harness import (
    KIB,
    MIB,
    Cluster,
    Pair,
    Site,
    command,
    converge,
    failure_of,
    run,
    sitectl,
    wait_until,
)
from pages import LEAF, Page, Row, hide_rows


def back_up(site: Site) -> Path:
    site.stop()
    backup = shutil.copytree(site.state, site.state.with_name("backup"))
    site.start()
    return backup


def rejoin(site: Site, sponsor: Site) -> str:
    output = sitectl("rejoin", site.state, sponsor.invite())
    site.start()
    return output


def members(site: Site) -> list[str]:
    return [peer["name"] for peer in site.status()["peers"]]


def cast_out(pair: Pair) -> None:
    """lima is removed while it is cut off, and does not hear of it."""
    pair.link.cut()
    sitectl("remove", pair.oslo.state, "lima", "--force")


@pytest.mark.parametrize("since_backup", ["wrote", "received"])
@pytest.mark.parametrize("writes_before_meeting", [0, 20])
def test_a_restored_backup_rolls_nothing_back_and_rejoins(
    pair: Pair, since_backup: str, writes_before_meeting: int
):
    oslo, lima, link = pair
    for name in "file", "deleted":
        (lima / name).write_text("old")
    lima.sync()
    backup = back_up(lima)
    author = lima if since_backup == "wrote" else oslo
    (author / "file").write_text("new")
    (author / "deleted").unlink()
    converge(oslo, lima)
    oslo.wait_until_at_rest()

    link.cut()
    lima.stop()
    shutil.rmtree(lima.state)
    backup.rename(lima.state)
    lima.start()
    unsent = {f"stale{number}": b"made in the past" for number in range(writes_before_meeting)}
    for name, data in unsent.items():
        write_safely(lima / name, data)
    link.heal()
    wait_until(lambda: "restored backup" in lima.status()["outcast"], "lima to notice")
    wait_until(lambda: "restored backup" in sitectl("status", oslo.state), "oslo to notice")
    assert "sitectl rejoin" in failure_of("sync", lima.state)
    assert contents(oslo.mount) == {"file": b"new"}

    lima.stop()
    rejoin(lima, oslo)
    converge(oslo, lima)
    assert contents(oslo.mount) == {"file": b"new", **unsent}
    assert members(oslo) == ["lima"]
    assert not list(lima.state.glob("former*"))
    oslo.wait_until_at_rest()


def test_a_clone_is_stopped_and_its_original_goes_on(pair: Pair, cluster: Cluster):
    oslo, lima, _ = pair
    clone = cluster.site("clone", back_up(lima))
    (lima / "file").write_text("original")
    lima.sync()
    clone.start()
    (clone / "file").write_text("clone")
    wait_until(lambda: "clone" in clone.status()["outcast"], "the clone to notice")
    (lima / "more").touch()
    converge(oslo, lima)

    clone.stop()
    assert "stays a member" in rejoin(clone, oslo)
    converge(oslo, lima, clone)
    assert (oslo / "file").read_text() == "original"
    assert (oslo / oslo.conflicts()[0]["copy"]["path"]).read_text() == "clone"
    assert "several members are called lima" in failure_of("remove", oslo.state, "lima")
    sitectl("remove", oslo.state, clone.status()["id"][:8])
    assert [peer["id"] for peer in oslo.status()["peers"]] == [lima.status()["id"]]


def test_a_removed_node_rejoins_with_its_work_and_its_own_bytes(pair: Pair):
    oslo, lima, link = pair
    old, new = os.urandom(8 * MIB), os.urandom(3 * MIB)
    (oslo / "old").write_bytes(old)
    converge(oslo, lima)
    cast_out(pair)
    (lima / "new").write_bytes(new)
    with (lima / "old").open("r+b") as file:
        file.write(b"edit")
    lima.stop()
    link.heal()
    assert "Brought in 2 files" in rejoin(lima, oslo)
    converge(oslo, lima)
    assert contents(oslo.mount) == {"old": b"edit" + old[4:], "new": new}
    assert oslo.conflicts() == []


@pytest.mark.parametrize("milliseconds", [30, 150, 400, 900])
def test_a_rejoin_that_is_killed_can_be_repeated(pair: Pair, milliseconds: int):
    oslo, lima, link = pair
    cast_out(pair)
    files = {str(number): os.urandom(20 * KIB) for number in range(500)}
    for name, data in files.items():
        (lima / name).write_bytes(data)
    lima.stop()
    link.heal()
    arguments = "rejoin", lima.state, oslo.invite()
    with subprocess.Popen(command("sitectl", *arguments)) as first:
        try:
            first.wait(milliseconds / 1000)
        except subprocess.TimeoutExpired:
            first.kill()
    if first.returncode != 0:
        again = run("sitectl", *arguments)
        assert again.returncode == 0 or "already been used" in again.stderr, again.stderr
    lima.start()
    converge(oslo, lima)
    assert contents(oslo.mount) == files
    assert members(oslo) == ["lima"]


def test_a_swap_that_was_cut_short_is_finished(pair: Pair, cluster: Cluster):
    oslo, lima, link = pair
    cast_out(pair)
    (lima / "file").write_text("unsent")
    lima.stop()
    link.heal()
    swapping = lima.state / "successor.1"
    sitectl("join", swapping, oslo.invite(), "--site", "lima")
    (swapping / "old").mkdir()
    (lima.state / "metadata.mdb").rename(swapping / "old" / "metadata.mdb")
    assert "rejoin" in run("patchfsd", lima.state).stderr
    rejoin(lima, oslo)
    converge(oslo, lima)
    assert contents(oslo.mount) == {"file": b"unsent"}


def test_a_rejoin_that_goes_on_with_another_token_leaves_no_ghost(pair: Pair):
    oslo, lima, _ = pair
    lima.stop()
    sitectl("join", lima.state / "successor", oslo.invite(), "--site", "lima")
    rejoin(lima, oslo)
    assert members(oslo) == ["lima"]
    oslo.wait_until_at_rest()


def test_no_daemon_starts_before_the_work_is_in(pair: Pair):
    _, lima, _ = pair
    lima.stop()
    (lima.state / "former.1").mkdir()
    assert "has yet to bring in" in run("patchfsd", lima.state).stderr


def test_a_keyless_server_keeps_what_only_it_had(cluster: Cluster):
    oslo = cluster.found("oslo", delay="0")
    host = cluster.join("host", oslo, listen=True, keyless=True)
    lima = cluster.join("lima", oslo)
    converge(oslo, lima)
    oslo.stop()
    (lima / "last").write_text("words")
    wait_until(lambda: host.status()["queue_patches"] >= 2, "the host to show it")
    lima.kill()
    host.stop()
    oslo.start()
    stranger = cluster.found("stranger")
    assert "another volume" in failure_of("rejoin", host.state, stranger.invite("--keyless"))
    assert "kept.1" in sitectl("rejoin", host.state, oslo.invite("--keyless"))


def test_a_wrong_token_leaves_the_node_as_it_was(pair: Pair, cluster: Cluster):
    oslo, lima, _ = pair
    assert "in use" in failure_of("rejoin", lima.state, oslo.invite())
    lima.stop()
    key = (lima.state / "node.key").read_bytes()
    stranger = cluster.found("stranger")
    assert "another volume" in failure_of("rejoin", lima.state, stranger.invite())
    assert "keyless" in failure_of("rejoin", lima.state, oslo.invite("--keyless"))
    assert (lima.state / "node.key").read_bytes() == key
    assert members(stranger) == []
    lima.start()
    converge(oslo, lima)


@pytest.mark.parametrize("spared_bytes", [0, 8 * KIB])
def test_rejoin_is_the_way_back_from_a_ruined_database(pair: Pair, spared_bytes: int):
    oslo, lima, _ = pair
    (lima / "file").write_text("sent")
    lima.sync()
    lima.stop()
    database = lima.state / "metadata.mdb"
    ruined = database.read_bytes()[:spared_bytes].ljust(database.stat().st_size, b"\xff")
    database.write_bytes(ruined)
    assert "sitectl rejoin" in run("patchfsd", lima.state).stderr
    assert "kept.1" in rejoin(lima, oslo)
    assert (lima.state / "kept.1" / "metadata.mdb").read_bytes() == ruined
    assert (lima.status()["name"], lima.status()["site"]) == ("lima", "lima")
    converge(oslo, lima)
    assert contents(lima.mount) == {"file": b"sent"}
    oslo.wait_until_at_rest()


def hide_an_entry_of_each_page(site: Site, value: bytes) -> None:
    """Of those that hold only directory entries with this value. See docs/formats.md."""

    def is_such_an_entry(row: Row) -> bool:
        return row.key[16:17] == b"\x08" and row.value[:-12] == value

    def rows_to_keep(page: Page) -> int:
        is_alike = page.kind == LEAF and all(map(is_such_an_entry, page.rows))
        return len(page.rows) - (is_alike and len(page.rows) > 1)

    hide_rows(site, rows_to_keep)


def test_names_that_damage_hides_cost_no_other_file(pair: Pair):
    oslo, lima, link = pair
    cast_out(pair)
    written = {str(number): b"unsent %d" % number for number in range(300)}
    for name, data in written.items():
        (lima / name).write_bytes(data)
    lima.stop()
    hide_an_entry_of_each_page(lima, b"")  # Listed.
    link.heal()
    assert "kept.1" in rejoin(lima, oslo)
    brought = contents(oslo.mount)
    assert brought.items() < written.items()
    assert len(brought) > 280


def test_deletions_that_damage_hides_bring_in_no_deleted_work(pair: Pair):
    oslo, lima, link = pair
    (lima / "folder").mkdir()
    sent = {str(number): b"sent" for number in range(300)}
    for name, data in sent.items():
        (lima / "folder" / name).write_bytes(data)
    lima.sync()
    lima.wait_until_drained()
    cast_out(pair)
    for name in sent:
        (lima / "folder" / name).write_text("second thoughts")
        (lima / "folder" / name).unlink()
    (lima / "new").write_text("unsent")
    lima.stop()
    hide_an_entry_of_each_page(lima, b"\0")  # Erased.
    link.heal()
    assert "kept.1" in rejoin(lima, oslo)
    assert contents(oslo / "folder") == sent
    assert (oslo / "new").read_text() == "unsent"


def test_unsent_bytes_that_are_lost_are_named_and_replace_nothing(pair: Pair, cluster: Cluster):
    oslo, lima, link = pair
    (lima / "file").write_text("sent")
    lima.sync()
    cast_out(pair)
    (lima / "tmp").write_bytes(os.urandom(MIB))
    (lima / "tmp").rename(lima / "file")
    (lima / "small").write_text("rides in its patch")
    lima.stop()
    for segment in lima.segment_files():
        segment.unlink()
    link.heal()
    assert "cannot read: file\n" in rejoin(lima, oslo)
    assert contents(oslo.mount) == {"file": b"sent", "small": b"rides in its patch"}
    kept = cluster.site("kept", lima.state / "kept.1")
    kept.start()
    assert (kept / "file").stat().st_size == MIB


def test_a_disk_without_room_for_both_nodes_is_refused_at_once(cluster: Cluster):
    with small_disk(cluster, 48 * MIB) as disk:
        oslo = cluster.found("oslo")
        lima = cluster.join("lima", oslo, state=disk.state)
        (lima / "file").write_bytes(os.urandom(20 * MIB))
        lima.stop()
        assert "larger disk" in failure_of("rejoin", lima.state, oslo.invite())
        lima.start()
        converge(oslo, lima)
