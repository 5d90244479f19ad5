"""Appends go past the page cache, and must agree with those who go through it."""

import ctypes
import fcntl
import mmap
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from harness import KIB, MIB, PATIENCE_SECONDS, Pair, Site, converge, processes, wait_until

LINE = b"ten bytes\n"


@contextmanager
def meanwhile(count: int, begin: Callable[[int], Callable[[], object]]) -> Iterator[None]:
    """Each process repeats what `begin` gives it, and none may fail."""
    done = multiprocessing.RawValue("b")
    begun = multiprocessing.Semaphore(0)

    def repeat(number: int) -> None:
        step = begin(number)
        begun.release()
        while not done.value:
            step()

    with processes(count, repeat) as started:
        assert all(begun.acquire(timeout=PATIENCE_SECONDS) for _ in started)
        yield
        done.value = True
        for process in started:
            process.join(PATIENCE_SECONDS)
        assert [process.exitcode for process in started] == [0] * count, "see stderr"


def test_concurrent_appends_stay_whole(here: Path) -> None:
    def lines(writer: int) -> list[bytes]:
        return [b"%d %d %s\n" % (writer, n, b"." * (n * 37)) for n in range(200)]

    def append(writer: int) -> None:
        with open(here / "log", "ab", buffering=0) as log:
            for line in lines(writer):
                log.write(line)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(4)))
    found = (here / "log").read_bytes().splitlines(keepends=True)
    for writer in range(4):
        assert [line for line in found if line.startswith(b"%d " % writer)] == lines(writer)


def test_an_append_reaches_open_readers_and_mappings(here: Path) -> None:
    expected = b"start"
    (here / "log").write_bytes(expected)
    with open(here / "log", "rb") as reader, open(here / "log", "ab", buffering=0) as log:
        for _ in range(200):
            assert os.pread(reader.fileno(), MIB, 0) == expected
            log.write(b"more")
            expected += b"more"
            os.utime(here / "log", (1, 1))
            with mmap.mmap(reader.fileno(), 0, prot=mmap.PROT_READ) as mapping:
                assert mapping[:] == expected


@pytest.mark.parametrize(
    "how", [os.O_APPEND, os.O_APPEND | os.O_DSYNC, os.O_DIRECT], ids=["append", "synced", "direct"]
)
def test_a_growing_log_holds_all_that_a_stat_promises(here: Path, how: int) -> None:
    """`stat` may learn of the new size before the writer does, and be slow to take it in.

    Past that size, a read that is suspended may find zeros, though rarely: see docs/filesystem.md.
    """

    def follower(number: int) -> Callable[[], object]:
        log = os.open(here / "log", os.O_RDONLY)
        overtaken = []

        def read_tail() -> None:
            length = os.fstat(log).st_size
            tail = os.pread(log, 100, max(length - 25, 0))
            assert len(tail.partition(b"\0")[0]) >= min(length, 25), (length, tail)
            if b"\0" in tail:
                overtaken.append(tail)
                assert len(overtaken) == 1, overtaken
            time.sleep(1e-5)

        if number < 4:
            return read_tail
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        return lambda: os.fstat(log)

    with (
        open(os.open(here / "log", os.O_WRONLY | os.O_CREAT | how), "wb", buffering=0) as log,
        meanwhile(9, follower),
    ):
        for _ in range(3000):
            log.write(LINE)


def store_and_write_back(mapping: mmap.mmap, fd: int, offset: int, byte: int) -> None:
    mapping[offset] = byte
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("how", [os.O_APPEND, os.O_DIRECT, 0], ids=["append", "direct", "plain"])
def test_a_busy_mapping_of_the_last_page_undoes_no_append(here: Path, how: int) -> None:
    """The kernel zeroes a page past its own idea of the end when it writes the page back."""
    counters = multiprocessing.RawArray("B", 2)

    def counter(path: Path, number: int) -> Callable[[], object]:
        fd = os.open(path, os.O_RDWR)
        mapping = mmap.mmap(fd, len(counters))

        def count() -> None:
            assert mapping[number] == counters[number]
            counters[number] += 1
            store_and_write_back(mapping, fd, number, counters[number])

        return count

    for path in (here / name for name in "abcdefghij"):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | how), "wb", buffering=0) as log:
            log.write(bytes(counters))
            with meanwhile(len(counters), partial(counter, path)):
                for _ in range(400):
                    log.write(LINE)
        assert path.read_bytes() == bytes(counters) + LINE * 400


def test_a_mapping_that_answers_another_sites_append_does_not_undo_it(pair: Pair) -> None:
    """It finds the new bytes before the kernel has the size. Any sooner, it would conflict."""
    (pair.oslo / "log").write_bytes(LINE)
    pair.oslo.sync()
    answered = multiprocessing.RawValue("i", 1)

    def watcher(_: int) -> Callable[[], object]:
        fd = os.open(pair.lima / "log", os.O_RDWR)
        mapping = mmap.mmap(fd, 1)
        page = (ctypes.c_ubyte * 4096).from_address(
            ctypes.addressof(ctypes.c_ubyte.from_buffer(mapping))
        )

        def answer() -> None:
            if page[answered.value * len(LINE)]:
                for _ in range(20):
                    store_and_write_back(mapping, fd, 0, answered.value)
                mapping.flush()
                answered.value += 1

        return answer

    with meanwhile(1, watcher), open(pair.oslo / "log", "ab", buffering=0) as log:
        for count in range(2, 101):
            log.write(LINE)
            os.fsync(log.fileno())
            wait_until(
                lambda count=count: answered.value == count, "the answer", pause_seconds=0.001
            )
            pair.lima.sync()
    assert (pair.oslo / "log").read_bytes() == bytes([99]) + (LINE * 100)[1:]


def test_appends_go_on_beside_read_ahead_through_their_own_descriptor(here: Path) -> None:
    with open(here / "log", "ab", buffering=0) as log, ThreadPoolExecutor() as pool:
        appends = pool.submit(lambda: [log.write(LINE) for _ in range(3000)])
        while not appends.done():
            os.posix_fadvise(log.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
    appends.result()
    assert (here / "log").read_bytes() == LINE * 3000


def test_a_clean_stop_refuses_no_append_that_it_keeps(site: Site) -> None:
    """A program that tried again would have it twice."""
    acknowledged = dict.fromkeys("abcdefgh", 0)

    def append(name: str, log: int) -> None:
        with suppress(OSError), open(log, "ab", buffering=0):
            while os.write(log, LINE):
                acknowledged[name] += 1

    for _ in range(10):
        before = acknowledged.copy()
        with ThreadPoolExecutor(len(acknowledged)) as pool:
            for name in acknowledged:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_DSYNC
                pool.submit(append, name, os.open(site / name, flags))
            wait_until(lambda before=before: not before.items() & acknowledged.items(), "appends")
            site.stop()
        site.start()
        assert {
            name: len((site / name).read_bytes()) / len(LINE) for name in before
        } == acknowledged


def test_o_append_can_be_switched_by_fcntl(here: Path) -> None:
    with open(here / "f", "w+b", buffering=0) as file:
        file.write(b"12")
        file.seek(0)
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        file.write(b"3")
    with open(here / "f", "ab", buffering=0) as file:
        assert (here / "f").read_bytes() == b"123"
        fcntl.fcntl(file, fcntl.F_SETFL, 0)
        os.pwrite(file.fileno(), b"0", 0)
    assert (here / "f").read_bytes() == b"023"


def test_a_shared_mapping_writes_in_place_beside_an_appender(here: Path) -> None:
    (here / "f").write_bytes(b"." * 5000)
    with open(here / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        mapping[4990:4996] = b"mapped"
        with open(here / "f", "ab") as log:
            log.write(b"tail")
        mapping[0:1] = b"!"
        mapping.flush()
    assert (here / "f").read_bytes() == b"!" + b"." * 4989 + b"mapped....tail"


def test_appends_up_to_the_stated_size_stay_whole_across_sites(pair: Pair) -> None:
    (pair.oslo / "log").touch()
    pair.oslo.sync()
    pair.link.cut()
    records = [bytes([letter]) * (1020 * KIB) for letter in b"abcd"]
    for site, record in zip((pair.oslo, pair.lima) * 2, records, strict=True):
        with open(site / "log", "ab", buffering=0) as log:
            log.write(record)
            os.fsync(log.fileno())  # A close does not wait for the write to be stamped.
    pair.link.heal()
    converge(pair.oslo, pair.lima)
    assert (pair.oslo / "log").read_bytes() == b"".join(records)
