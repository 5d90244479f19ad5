"""Snapshots, earlier states, `log` and `restore`."""

import errno
import json
import os
import random
import shlex
import shutil
import time
from pathlib import Path

import pytest
from harness import MIB, Cluster, Pair, Site, converge, failure_of, sitectl, snapshot, wait_until
from needs import fails_with


def contents(root: Path) -> dict:
    """All that a restore brings back."""
    return {path: entry._replace(inode=0, ctime_ns=0) for path, entry in snapshot(root).items()}


def fill(top: Path) -> None:
    (top / "deep/er").mkdir(parents=True)
    (top / "deep/er/large").write_bytes(random.Random(1).randbytes(3 * MIB))
    (top / "small").write_text("small")
    (top / "empty").touch(0o600)
    (top / os.fsdecode(b"odd\n\xff")).write_text("name")
    with (top / "sparse").open("wb") as file:
        file.seek(5 * MIB)
        file.write(b"middle")
        file.truncate(9 * MIB)
    os.link(top / "small", top / "deep/twin")
    os.symlink("small", top / "pointer")
    os.mkfifo(top / "fifo")
    os.setxattr(top / "small", "user.colour", b"red")
    os.setxattr(top / "deep", "user.colour", b"blue")
    os.utime(top / "deep/er", ns=(1, 2))


def spoil(top: Path) -> None:
    with (top / "deep/er/large").open("r+b") as file:
        file.write(b"encrypted")
    (top / "deep/twin").unlink()
    (top / "small").chmod(0o400)
    os.removexattr(top / "small", "user.colour")
    (top / "pointer").unlink()
    (top / "pointer/inner").mkdir(parents=True)
    (top / "sparse").rename(top / "sparse.locked")


def now(site: Site) -> str:
    """A time between what was written, and what will be."""
    site.sync()
    moment = f"{time.time():.6f}"
    time.sleep(0.05)
    return moment


def collect(*sites: Site) -> None:
    """Until only history has what was deleted."""
    for site in sites:
        site.sync()
    wait_until(lambda: not any(s.status()["collecting"] for s in sites), "graves to be emptied")
    for site in sites:
        site.wait_until_at_rest()


def events(site: Site, path: str) -> list[str]:
    entries = json.loads(sitectl("log", site.state, path, "--json"))
    return [f"{entry['event']} by {entry['site']}" for entry in entries]


def test_a_snapshot_is_the_same_everywhere_and_outlasts_history(cluster: Cluster):
    oslo, lima, _ = cluster.pair()
    sitectl("set", oslo.state, "history", "0")
    fill(oslo / "work")
    before = contents(oslo / "work")
    assert sitectl("snapshot", oslo.state, "create", "día 1") == ""
    spoil(oslo / "work")
    assert contents(oslo / ".snapshots/día 1/work") == before
    shutil.rmtree(oslo / "work")
    collect(oslo, lima)
    lima.restart()
    pune = cluster.join("pune", lima if lima.address else oslo)
    for site in oslo, lima, pune:
        assert os.listdir(site.mount) == []
        assert os.listdir(site / ".snapshots") == ["día 1"]
        assert contents(site / ".snapshots/día 1/work") == before
        assert sitectl("snapshot", site.state, "list").startswith("día 1  20")

    assert "already" in failure_of("snapshot", lima.state, "create", "día 1")
    sitectl("snapshot", lima.state, "delete", "día 1")
    assert not (lima / ".snapshots/día 1").exists()
    assert "no snapshot" in failure_of("snapshot", lima.state, "delete", "día 1")
    for site in oslo, lima, pune:
        wait_until(lambda s=site: s.segment_bytes() < MIB, f"{site.name} to free the space")


def test_nothing_in_the_past_can_be_changed(site: Site):
    (site / "f").write_text("kept")
    sitectl("snapshot", site.state, "create", "s")
    past = site / ".snapshots/s"
    for change in [
        lambda: (past / "f").open("r+"),
        lambda: os.truncate(past / "f", 0),
        lambda: (past / "f").chmod(0o600),
        lambda: (past / "f").unlink(),
        lambda: (past / "new").touch(),
        lambda: (site / "f").rename(past / "g"),
        lambda: (past / "f").rename(site / "g"),
        lambda: os.setxattr(past / "f", "user.a", b""),
        lambda: (site / ".snapshots/new").mkdir(),
        lambda: (site / ".snapshots").rmdir(),
        lambda: (site / ".snapshots").rename(site / "g"),
    ]:
        with fails_with(errno.EROFS):
            change()
    with fails_with(errno.EXDEV):
        os.link(past / "f", site / "g")
    (site / "f").write_text("changed")
    shutil.copy2(past / "f", site / "f")
    assert (site / "f").read_text() == "kept"


@pytest.mark.parametrize("name", ["", "a/b", "..", "x~2", "x" * 201])
def test_a_snapshot_needs_the_name_of_a_directory(site: Site, name: str):
    assert "cannot be a snapshot's name" in failure_of("snapshot", site.state, "create", name)


def test_snapshots_that_sites_named_alike_both_stay(pair: Pair):
    oslo, lima, link = pair
    link.cut()
    for site in oslo, lima:
        (site / site.name).touch()
        sitectl("snapshot", site.state, "create", "daily")
    assert os.listdir(lima / ".snapshots/daily") == ["lima"]
    assert "not yet settled" in sitectl("snapshot", lima.state, "list")
    link.heal()
    converge(oslo, lima)
    for site in oslo, lima:
        assert os.listdir(site / ".snapshots/daily") == ["oslo"]
        assert sorted(os.listdir(site / ".snapshots/daily~2")) == ["lima", "oslo"]


@pytest.mark.parametrize("role", ["server", "cache"])
def test_a_deleted_tree_is_restored_elsewhere_without_its_bytes(cluster: Cluster, role: str):
    oslo = cluster.found("oslo", delay="0")
    lima = cluster.join("lima", oslo, cache="64M" if role == "cache" else None)
    fill(oslo / "a/work")
    before = contents(oslo / "a/work")
    moment = now(oslo)
    shutil.rmtree(oslo / "a")
    collect(oslo, lima)
    assert not (lima / "a").exists()

    sent = oslo.link.relayed_bytes()
    assert "Restored" in sitectl("restore", lima.state, "a/work", "--at", moment)
    assert (lima / "a/work/deep").is_dir()
    lima.sync()
    assert oslo.link.relayed_bytes() - sent < 100_000
    assert contents(oslo / "a/work") == contents(lima / "a/work") == before
    assert contents(lima / f".snapshots/@{moment}/a/work") == before


@pytest.mark.parametrize("history", ["24h", "0"])
def test_a_restore_keeps_what_it_replaces(site: Site, history: str):
    sitectl("set", site.state, "history", history)
    fill(site / "work")
    good = contents(site / "work")
    sitectl("snapshot", site.state, "create", "good")
    spoil(site / "work")
    spoilt = contents(site / "work")

    with (site / "work/deep/er/large").open("rb", 0) as held:
        assert held.read(9) == b"encrypted"
        said = sitectl("restore", site.state, site / "work", "--at", "good")
        assert os.pread(held.fileno(), 9, 0) != b"encrypted"
    assert contents(site / "work") == good | {"sparse.locked": spoilt["sparse.locked"]}
    sitectl("restore", site.state, "work", "--at", "good", "--delete")
    assert contents(site / "work") == good
    assert "0 entries brought back" in sitectl("restore", site.state, "/", "--at", "good")

    collect(site)
    sitectl(*shlex.split(said.split("To undo that: sitectl ")[1]))
    assert contents(site / "work") == spoilt
    sitectl("restore", site.state, "work", "--at", "good", "--to", "work/copy")
    assert contents(site / "work/copy") == good


def test_states_can_be_restored_while_a_member_is_away(pair: Pair):
    oslo, lima, link = pair
    link.cut()
    moments = {}
    for text in ["first", "second", "third"]:
        (oslo / "f").write_text(text)
        (oslo / "f").read_text()
        moments[text] = f"{time.time():.6f}"
    for text, moment in moments.items():
        assert (oslo / f".snapshots/{moment}/f").read_text() == text
        sitectl("restore", oslo.state, "f", "--at", moment, "--to", text)
    link.heal()
    converge(oslo, lima)
    assert [(lima / text).read_text() for text in moments] == list(moments)


def test_times_are_read_as_people_write_them(site: Site):
    (site / "f").write_text("then")
    site.sync()
    second = int(time.time())
    wait_until(lambda: time.time() > second + 1, "the next second")
    (site / "f").write_text("now")
    utc, local = time.gmtime(second), time.localtime(second)
    for number, typed in enumerate(
        [
            time.strftime("%F %T UTC", utc),
            time.strftime("%FT%TZ", utc),
            time.strftime("%F %T +02:00", time.gmtime(second + 7200)),
            time.strftime(" %F %T\n", local),
            f"@{second}",
        ]
    ):
        sitectl("restore", site.state, "f", "--at", typed, "--to", number)
        assert (site / str(number)).read_text() == "then"
    assert "neither a snapshot nor" in failure_of("restore", site.state, "f", "--at", "teatime")
    assert "does not reach back" in failure_of("restore", site.state, "f", "--at", "2 days ago")
    assert "did not exist" in failure_of("restore", site.state, "g", "--at", "now")


def test_log_tells_who_changed_and_deleted_a_file(pair: Pair):
    oslo, lima, link = pair
    (oslo / "d").mkdir()
    for site, change in [
        (oslo, lambda: (oslo / "d/f").write_text("one")),
        (lima, lambda: (lima / "d/f").write_text("two")),
        (oslo, lambda: (oslo / "d/f").chmod(0o600)),
        (lima, lambda: (lima / "d").rename(lima / "e")),
        (oslo, lambda: shutil.rmtree(oslo / "e")),
    ]:
        change()
        site.sync()
    collect(oslo, lima)
    for site in oslo, lima:
        assert list(dict.fromkeys(events(site, "d/f"))) == [
            "created by oslo",
            "written by oslo",
            "written by lima",
            "changed by oslo",
            "moved away by lima",
        ]
        assert events(site, "e/f")[-1] == "deleted by oslo"
    assert sitectl("log", lima.state, "e/f").endswith(" UTC  deleted by oslo\n")
    link.cut()
    (lima / "g").touch()
    (lima / "g").unlink()
    assert events(lima, "g") == ["created by lima", "deleted by lima"]
    assert "no change" in failure_of("log", lima.state, "never")


def test_history_ends_after_its_time(site: Site):
    assert sitectl("get", site.state, "history") == "1d\n"
    (site / "f").write_bytes(random.randbytes(4 * MIB))
    moment = now(site)
    (site / "f").unlink()
    sitectl("set", site.state, "history", "2s")
    wait_until(lambda: site.segment_bytes() < MIB, "the space to come back")
    assert "does not reach back" in failure_of("restore", site.state, "f", "--at", moment)


def test_a_deleted_path_is_not_taken_for_one_from_the_root(site: Site, monkeypatch):
    for directory in "src", "project/src":
        (site / directory).mkdir(parents=True)
        (site / directory / "main.c").write_text(directory)
    then = now(site)
    (site / "src/main.c").write_text("newer")
    shutil.rmtree(site / "project/src")
    monkeypatch.chdir(site / "project")
    sitectl("restore", site.state, "src/", "--at", then)
    monkeypatch.undo()
    assert (site / "project/src/main.c").read_text() == "project/src"
    assert (site / "src/main.c").read_text() == "newer"


def test_a_restore_to_another_name_leaves_the_source_though_they_are_linked(site: Site):
    (site / "a").write_text("old")
    os.link(site / "a", site / "b")
    then = now(site)
    (site / "a").write_text("new")
    sitectl("restore", site.state, "a", "--at", then, "--to", "b")
    assert [(site / name).read_text() for name in "ab"] == ["new", "old"]
