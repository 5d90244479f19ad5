"""Locks within a site and across sites."""

import errno
import fcntl
import json
import mmap
import os
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import Cluster, Pair, Site, converge, failure_of, sitectl, wait_until
from needs import fails_with

FLOCK = "hhqqi4x"
HOLDER = """
import fcntl, sys
file = open(sys.argv[1], sys.argv[2])
fcntl.lockf(file, fcntl.LOCK_EX, int(sys.argv[4]), int(sys.argv[3]))
print(flush=True)
for line in sys.stdin:
    fcntl.lockf(file, fcntl.LOCK_EX, 1, int(line))
"""


def request(kind: int, start: int = 0, length: int = 0) -> bytes:
    return struct.pack(FLOCK, kind, os.SEEK_SET, start, length, 0)


def lock(file, call: str, *, wait: bool = False) -> None:
    if call == "flock":
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    elif call == "ofd":
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, request(fcntl.F_WRLCK))
    else:
        fcntl.fcntl(file, fcntl.F_SETLKW if wait else fcntl.F_SETLK, request(fcntl.F_WRLCK))


@contextmanager
def holder(path: Path, mode: str = "r+", start: int = 0, length: int = 0) -> Iterator:
    """Another process, once it has a POSIX lock."""
    arguments = [sys.executable, "-c", HOLDER, path, mode, str(start), str(length)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def locks(site: Site) -> list[dict]:
    return json.loads(sitectl("locks", site.state, "--json"))


@pytest.fixture
def shared(pair: Pair) -> Pair:
    """With a file `f` that oslo has made."""
    (pair.oslo / "f").write_bytes(b"0")
    pair.oslo.sync()
    return pair


@pytest.mark.parametrize("call", ["posix", "ofd", "flock"])
def test_a_lock_excludes_another_site_which_then_sees_all_that_was_written(shared: Pair, call: str):
    oslo, lima, _ = shared
    with (lima / "f").open("r+b", 0) as second, ThreadPoolExecutor() as pool:
        assert second.read() == b"0"
        with (oslo / "f").open("r+b", 0) as first:
            lock(first, call)
            with fails_with(errno.EAGAIN):
                lock(second, call)
            waiting = pool.submit(lock, second, call, wait=True)
            wait_until(lambda: locks(lima)[0]["wanted"], "lima to wait")
            assert [(f["path"], f["holder"], f["waiters"]) for f in locks(oslo)] == [
                ("f", "oslo", ["lima"])
            ]
            assert f"held: process {os.getpid()}, exclusive" in sitectl("locks", oslo.state)
            first.write(b"1" * 10_000)
            (oslo / "beside").write_text("too")
            assert not waiting.done()
        waiting.result()
        assert os.pread(second.fileno(), 20_000, 0) == b"1" * 10_000
        assert (lima / "beside").read_text() == "too"


def test_stores_to_a_mapping_go_with_the_token(shared: Pair):
    oslo, lima, _ = shared
    with (oslo / "f").open("r+b") as first, mmap.mmap(first.fileno(), 1) as page:
        lock(first, "flock")
        page[0:1] = b"7"
        fcntl.flock(first, fcntl.LOCK_UN)
        with (lima / "f").open("r+b") as second:
            lock(second, "flock", wait=True)
            assert second.read() == b"7"


def test_a_token_stays_where_it_was_used_and_costs_nothing_there(shared: Pair):
    oslo, lima, link = shared
    with (lima / "f").open("r+") as file:
        lock(file, "posix", wait=True)
    lima.wait_until_at_rest()
    link.cut()
    lima.restart()
    for call in ["posix", "ofd", "flock"] * 20:
        with (lima / "f").open("r+") as file:
            lock(file, call)
    assert lima.status()["queue_patches"] == 0


def test_a_token_out_of_reach_moves_only_by_an_operator(shared: Pair):
    oslo, lima, link = shared
    link.cut()
    with (lima / "f").open("r+") as file:
        with fails_with(errno.EAGAIN):
            lock(file, "posix")
        (lima / "f").write_text("no lock is needed to write")
        wait_until(lambda: "cannot be reached" in sitectl("locks", lima.state), "oslo to be away")
        assert "from oslo" in sitectl("unlock", lima.state, lima / "f")
        lock(file, "flock")
        link.heal()
        lima.sync()
        with (oslo / "f").open("r+") as other, fails_with(errno.EAGAIN):
            lock(other, "flock")
    assert "no such file" in failure_of("unlock", lima.state, "nothing")


def test_the_removal_of_a_holder_frees_its_tokens(shared: Pair):
    oslo, lima, _ = shared
    oslo.kill()
    with (lima / "f").open("r+") as file, ThreadPoolExecutor() as pool:
        waiting = pool.submit(lock, file, "flock", wait=True)
        wait_until(lambda: locks(lima), "lima to wait")
        sitectl("remove", lima.state, "oslo", "--force")
        waiting.result()


def test_a_wait_ends_when_its_node_is_removed(shared: Pair):
    oslo, lima, _ = shared
    with ThreadPoolExecutor() as pool, (lima / "f").open("r+") as file, holder(oslo / "f"):
        waiting = pool.submit(lock, file, "posix", wait=True)
        wait_until(lambda: locks(oslo)[0]["waiters"], "lima to wait")
        sitectl("remove", oslo.state, "lima")
        wait_until(waiting.done, "the wait to end")
        with fails_with(errno.ENOLCK):
            waiting.result()


def test_a_waiter_that_was_out_of_reach_gets_the_token_on_its_return(shared: Pair):
    oslo, lima, link = shared
    with (lima / "f").open("r+") as file, ThreadPoolExecutor() as pool:
        with holder(oslo / "f"):
            waiting = pool.submit(lock, file, "posix", wait=True)
            wait_until(lambda: locks(oslo)[0]["waiters"], "lima to wait")
            link.cut()
            wait_until(lambda: not oslo.status()["peers"][0]["connected"], "the cut to show")
        wait_until(lambda: not locks(oslo)[0]["held"], "the holder to let go")
        assert locks(oslo)[0]["holder"] == "oslo"
        link.heal()
        wait_until(waiting.done, "the token to come")
        waiting.result()


def test_a_wait_can_be_interrupted(shared: Pair):
    oslo, lima, _ = shared

    def give_up(*_):
        raise TimeoutError

    with holder(oslo / "f"), (lima / "f").open("r+") as file:
        before = signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(TimeoutError):
            lock(file, "posix", wait=True)
        signal.signal(signal.SIGALRM, before)
        assert locks(lima)[0]["wanted"] == []


@pytest.mark.parametrize("mode", ["r+", "a"])
def test_a_dead_process_or_daemon_lets_go(shared: Pair, mode: str):
    oslo, lima, _ = shared
    with holder(oslo / "f", mode):
        pass
    with holder(lima / "f", mode):
        lima.kill()
        lima.start()
        with (oslo / "f").open("r+") as file:
            lock(file, "posix", wait=True)


def test_ranges_split_merge_and_end_with_any_descriptor(site: Site):
    (site / "f").touch()

    def obstacle(start: int) -> tuple[int, int, int]:
        answer = fcntl.fcntl(probe, fcntl.F_OFD_GETLK, request(fcntl.F_WRLCK, start, 1))
        kind, _, first, length, _ = struct.unpack(FLOCK, answer)
        return kind, first, length

    with (site / "f").open("r+") as file, (site / "f").open("r+") as probe:
        for kind, start, length in [
            (fcntl.F_WRLCK, 0, 50),
            (fcntl.F_WRLCK, 50, 0),
            (fcntl.F_UNLCK, 60, 10),
            (fcntl.F_RDLCK, 10, 10),
        ]:
            fcntl.fcntl(file, fcntl.F_SETLK, request(kind, start, length))
        assert obstacle(15) == (fcntl.F_RDLCK, 10, 10)
        assert obstacle(55) == (fcntl.F_WRLCK, 20, 40)
        assert obstacle(65)[0] == fcntl.F_UNLCK
        assert obstacle(10**12) == (fcntl.F_WRLCK, 70, 0)
        (site / "f").read_bytes()
        assert obstacle(55)[0] == fcntl.F_UNLCK


def test_a_deadlock_within_a_site_is_refused(site: Site):
    (site / "f").touch()
    with (site / "f").open("r+") as file, holder(site / "f", start=1, length=1) as other:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
        other.stdin.write(b"0\n")
        other.stdin.flush()
        wait_until(lambda: locks(site)[0]["wanted"], "the other process to wait")
        with fails_with(errno.EDEADLK):
            fcntl.lockf(file, fcntl.LOCK_EX, 1, 1)


def test_busy_sites_take_turns(cluster: Cluster):
    oslo = cluster.found("oslo", delay="5ms")
    sites = [oslo, cluster.join("lima", oslo), cluster.join("pune", oslo)]
    (oslo / "turns").touch()
    oslo.sync()

    def take_turns(site: Site) -> None:
        """Until every site has had the token many times, which a starved one would prevent."""
        with (site / "turns").open("r+", 1) as file:
            while True:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                turns = file.read().split()
                if min(turns.count(each.name) for each in sites) >= 10:
                    return
                if turns[-1:] != [site.name]:
                    print(site.name, file=file)
                fcntl.flock(file, fcntl.LOCK_UN)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(take_turns, sites * 2))
    assert oslo.conflicts() == []


def test_a_cache_returns_its_idle_tokens(cluster: Cluster):
    oslo = cluster.found("oslo")
    laptop = cluster.join("laptop", oslo, cache="64M")
    (oslo / "taken").touch()
    (laptop / "made").touch()
    converge(oslo, laptop)
    with (laptop / "taken").open("r+") as file:
        lock(file, "flock", wait=True)
    laptop.wait_until_at_rest()
    settled = oslo.status()["retired_patches"]
    wait_until(lambda: oslo.status()["retired_patches"] >= settled + 2, "the tokens to return")
    laptop.kill()
    for name in ["taken", "made"]:
        with (oslo / name).open("r+") as file:
            lock(file, "flock")


def count_to(site: Path, commits: int) -> None:
    """A commit that fails may have been made, so each site counts its own too."""
    mine = 0
    while mine < commits:
        try:
            with closing(sqlite3.connect(site / "db", timeout=30, isolation_level=None)) as db:
                while mine < commits:
                    db.execute("BEGIN IMMEDIATE")
                    db.execute(
                        f"UPDATE counter SET total = total + 1, {site.name} = {site.name} + 1"
                        f" WHERE {site.name} < {commits}"
                    )
                    (made,) = db.execute(f"SELECT {site.name} FROM counter").fetchone()
                    db.execute("COMMIT")
                    mine = made
                    time.sleep(0.01)
        except sqlite3.OperationalError:
            time.sleep(0.05)


INCREMENTER = (
    "import sys; sys.path[:0] = [sys.argv[1]]; import pathlib, test_locks;"
    "test_locks.count_to(pathlib.Path(sys.argv[2]), 500)"
)


@pytest.mark.parametrize("faults", [False, True], ids=["calm", "cuts and kills"])
def test_two_sites_count_to_a_thousand_in_sqlite(cluster: Cluster, faults: bool):
    oslo, lima, link = cluster.pair(delay="5ms")
    with closing(sqlite3.connect(oslo / "db")) as db:
        db.executescript("CREATE TABLE counter AS SELECT 0 AS total, 0 AS oslo, 0 AS lima")
    oslo.sync()
    writers = [
        subprocess.Popen([sys.executable, "-c", INCREMENTER, Path(__file__).parent, site.mount])
        for site in (oslo, lima)
    ]
    try:
        for victim in [lima, oslo, lima, oslo] if faults else []:
            before = oslo.status()["retired_patches"]
            wait_until(lambda n=before: oslo.status()["retired_patches"] > n + 100, "some commits")
            link.cut()
            victim.kill()
            victim.start()
            link.heal()
        assert [writer.wait(600) for writer in writers] == [0, 0]
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    converge(oslo, lima)
    for site in oslo, lima:
        with closing(sqlite3.connect(site / "db")) as db:
            assert db.execute("SELECT * FROM counter").fetchall() == [(1000, 500, 500)]
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert os.listdir(site.mount) == ["db"]


def test_in_wal_mode_the_second_site_is_told_that_the_database_is_busy(pair: Pair):
    oslo, lima, _ = pair
    with closing(sqlite3.connect(oslo / "db")) as first:
        first.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS n")
        oslo.sync()
        with (
            closing(sqlite3.connect(lima / "db", timeout=0)) as second,
            pytest.raises(sqlite3.OperationalError, match="locked"),
        ):
            second.executescript("INSERT INTO t VALUES (9)")
        neighbour = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        subprocess.run(
            [sys.executable, "-c", neighbour, oslo / "db", "INSERT INTO t VALUES (2)"], check=True
        )
    with closing(sqlite3.connect(lima / "db")) as second:
        second.executescript("INSERT INTO t VALUES (3)")
        assert second.execute("SELECT n FROM t").fetchall() == [(1,), (2,), (3,)]
        assert second.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    converge(lima, oslo)
    assert oslo.conflicts() == []


def test_closing_a_file_in_a_snapshot_leaves_the_locks_on_the_live_one(shared: Pair):
    oslo, lima, _ = shared
    sitectl("snapshot", oslo.state, "create", "s")
    with (oslo / "f").open("r+") as ours, (lima / "f").open("r+") as theirs:
        lock(ours, "posix")
        (oslo / ".snapshots/s/f").read_bytes()
        with fails_with(errno.EAGAIN):
            lock(theirs, "posix")
