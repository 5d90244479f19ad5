"""The kernel's caches never show old data beside a marker that was written after it.

One site changes something and then advances a marker, round after round. At the other, readers
spin: each reads the marker, and must then find the change of that round or of a later one.
"""

import math
import mmap
import multiprocessing
import os
import random
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS, Pair, converge, is_mounted, processes, wait_until

ROUNDS = 120
READERS = 3
PAGE = 4096

Change = Callable[[Path, int], None]
# Made from the reader's directory. Returns the last round whose change it finds.
Probe = Callable[[Path], Callable[[], int]]


def digits(number: int) -> bytes:
    return b"%08d" % number


def overwrite(path: Path, content: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.write(content)


def rewrite(directory: Path, number: int) -> None:
    overwrite(directory / "data", digits(number) * (3 * PAGE // 8))


def rewrite_with_same_mtime(directory: Path, number: int) -> None:
    rewrite(directory, number)
    os.utime(directory / "data", (1, 1))


def replace(directory: Path, number: int) -> None:
    (directory / "new").write_bytes(digits(number) * (3 * PAGE // 8))
    (directory / "new").rename(directory / "data")


def append(directory: Path, number: int) -> None:
    with open(directory / "data", "ab") as file:
        file.write(digits(number))


def shrink(directory: Path, number: int) -> None:
    (directory / "data").touch()
    os.truncate(directory / "data", 100 * (ROUNDS - number))


def create(directory: Path, number: int) -> None:
    (directory / f"name-{number}").touch()


def move(directory: Path, number: int) -> None:
    if number == 0:
        (directory / "name-0").mkdir()
    else:
        (directory / f"name-{number - 1}").rename(directory / f"name-{number}")


def set_time(directory: Path, number: int) -> None:
    (directory / "data").touch()
    os.utime(directory / "data", (number, number))


def relink(directory: Path, number: int) -> None:
    (directory / "new").symlink_to(str(number))
    (directory / "new").rename(directory / "data")


def oldest_page(content: bytes) -> int:
    return min(int(content[offset : offset + 8]) for offset in range(0, 3 * PAGE, PAGE))


def by_path(directory: Path) -> Callable[[], int]:
    return lambda: oldest_page((directory / "data").read_bytes())


def by_descriptor(directory: Path) -> Callable[[], int]:
    fd = os.open(directory / "data", os.O_RDONLY)
    return lambda: oldest_page(os.pread(fd, 3 * PAGE, 0))


def by_tail(directory: Path) -> Callable[[], int]:
    fd = os.open(directory / "data", os.O_RDONLY)
    return lambda: int(os.pread(fd, PAGE, 0).rstrip(b"\0")[-8:])


def by_digits_among_own_appends(directory: Path) -> Callable[[], int]:
    """The end of each write makes the kernel ignore the sizes that other readers have asked for."""
    fd = os.open(directory / "data", os.O_RDONLY)
    appender = os.open(directory / "data", os.O_WRONLY | os.O_APPEND)

    def count() -> int:
        os.write(appender, b".")
        return len(os.pread(fd, 256 * PAGE, 0).translate(None, b".\0")) // 8 - 1

    return count


def by_size(directory: Path) -> Callable[[], int]:
    return lambda: (directory / "data").stat().st_size // 8 - 1


def by_length_read(directory: Path) -> Callable[[], int]:
    fd = os.open(directory / "data", os.O_RDONLY)
    return lambda: ROUNDS - len(os.pread(fd, 100 * ROUNDS, 0)) // 100


def by_listing(directory: Path) -> Callable[[], int]:
    return lambda: sum(name.startswith("name-") for name in os.listdir(directory)) - 1


def count_while(holds: Callable[[int], bool]) -> Callable[[], int]:
    count = 0

    def advance() -> int:
        nonlocal count
        while holds(count):
            count += 1
        return count

    return advance


def by_negative_entry(directory: Path) -> Callable[[], int]:
    return count_while(lambda number: (directory / f"name-{number + 1}").exists())


def by_positive_entry(directory: Path) -> Callable[[], int]:
    return count_while(lambda number: not (directory / f"name-{number}").exists())


def by_time(directory: Path) -> Callable[[], int]:
    return lambda: int((directory / "data").stat().st_mtime)


def by_target(directory: Path) -> Callable[[], int]:
    return lambda: int(os.readlink(directory / "data"))


CASES: dict[str, tuple[Change, Probe]] = {
    "pages": (rewrite, by_path),
    "pages of an open file": (rewrite, by_descriptor),
    "pages with the same mtime": (rewrite_with_same_mtime, by_descriptor),
    "a replaced file": (replace, by_path),
    "the size": (append, by_size),
    "the tail of an open file": (append, by_tail),
    "a file that both sites append to": (append, by_digits_among_own_appends),
    "the end of a shrinking file": (shrink, by_length_read),
    "a listing": (create, by_listing),
    "a negative entry": (create, by_negative_entry),
    "a positive entry": (move, by_positive_entry),
    "a time": (set_time, by_time),
    "a symlink": (relink, by_target),
}


def mark(directory: Path, number: int) -> None:
    """Two markers, since one may get to a reader sooner than the other."""
    (directory / "markers" / str(number)).touch()
    overwrite(directory / "markers/last", digits(number))


def spin(directory: Path, probe: Probe, reader: int, progress) -> None:
    found = probe(directory)
    if reader == 0:
        marker = count_while(lambda number: (directory / f"markers/{number + 1}").exists())
    else:
        fd = os.open(directory / "markers/last", os.O_RDONLY)
        marker = lambda: int(os.pread(fd, 8, 0))  # noqa: E731
    while progress[reader] < ROUNDS:
        marked = marker()
        shown = found()
        assert shown >= marked, f"the marker of round {marked} beside the data of round {shown}"
        progress[reader] = marked


@pytest.mark.parametrize("case", CASES)
def test_nothing_stale_outlives_a_marker(sites: Pair, case: str) -> None:
    change, probe = CASES[case]
    there, here = sites.oslo / case, sites.lima / case
    (there / "markers").mkdir(parents=True)
    change(there, 0)
    mark(there, 0)
    sites.oslo.sync()

    progress = multiprocessing.RawArray("i", [-1] * READERS)
    with processes(READERS, lambda reader: spin(here, probe, reader, progress)) as readers:

        def all_reached(number: int) -> bool:
            assert not any(reader.exitcode for reader in readers), "a reader failed: see stderr"
            return min(progress) >= number

        for number in range(1, ROUNDS + 1):
            # The writer stays a little ahead, so that changes arrive both alone and back to back.
            wait_until(lambda number=number: all_reached(max(0, number - 3)), "the readers")
            change(there, number)
            mark(there, number)
            with open(there / "markers/last") as file:
                os.fsync(file.fileno())
        wait_until(lambda: all_reached(ROUNDS), "the readers")


def length_by_the_kernels_size(fd: int) -> int:
    """Unlike read, sendfile asks for no attributes: it is as a read whose answer was voided."""
    with open(os.memfd_create("sink"), "wb") as sink:
        return os.sendfile(sink.fileno(), fd, 0, 8 * PAGE)


@pytest.mark.parametrize("moved", [False, True])
def test_the_kernel_has_a_new_size_before_any_reader_asks(sites: Pair, moved: bool) -> None:
    there, here = sites.oslo / f"sized-{moved}", sites.lima / f"sized-{moved}"
    there.mkdir()
    data = there / "data"
    data.touch()
    sites.oslo.sync()
    with open(here / "data") as file:
        for size in [8, 16, 3 * PAGE, 5, 0, PAGE + 1]:
            os.truncate(data, size)
            if moved:
                data = data.rename(there / f"data-{size}")
            (there / f"marker-{size}").touch()
            sites.oslo.sync()
            assert (here / f"marker-{size}").exists()
            assert length_by_the_kernels_size(file.fileno()) == size


@pytest.mark.parametrize("length", [1, PAGE + 1, 2 * PAGE])
def test_pages_that_came_with_an_open_are_dropped_too(sites: Pair, length: int) -> None:
    name = f"opened-{length}"
    (sites.oslo / name).write_bytes(b"o" * (PAGE + 1))
    sites.oslo.sync()
    with open(sites.lima / name, "rb", buffering=0) as file:
        cached = subprocess.check_output(["fincore", "-nbo", "PAGES", sites.lima / name])
        assert int(cached) == 2
        (sites.oslo / name).write_bytes(b"n" * length)
        sites.oslo.sync()
        assert file.read() == b"n" * length


@pytest.mark.parametrize("length", [300, 3 * PAGE])
@pytest.mark.parametrize("where", ["here", "there"])
def test_pages_that_came_ahead_of_an_open_follow_changes(
    sites: Pair, where: str, length: int, request: pytest.FixtureRequest
) -> None:
    oslo, lima, _ = sites
    there, here = oslo.mount / request.node.name, lima.mount / request.node.name
    there.mkdir()
    for name in "abcd":
        (there / name).write_bytes(name.encode() * 100)
    converge(oslo, lima)
    first, second, third, _ = here.iterdir()
    for path in (first, second):
        assert path.read_bytes() == path.name.encode() * 100
    with third.open("r+b"):  # With this handle, no other open brings pages.
        assert int(subprocess.check_output(["fincore", "-nbo", "PAGES", third])) == 1

    os.truncate((here if where == "here" else there) / third.name, 1)
    os.truncate((here if where == "here" else there) / third.name, length)
    converge(oslo, lima)
    assert third.read_bytes() == third.name.encode().ljust(length, b"\0")


def test_the_notifiers_directory_gives_no_file_to_others(sites: Pair) -> None:
    for number in range(2):
        overwrite(sites.oslo / "secret", digits(number))
        sites.oslo.sync()
        assert (sites.lima / "secret").read_bytes() == digits(number)
    name = ".patchfs-notify".ljust(256, "-")
    assert name not in os.listdir(sites.lima.mount)
    for number in range(5000):
        assert not os.path.exists(f"{sites.lima.mount}/{name}/{number}")


def test_a_mapping_sees_the_change_and_does_not_hold_it_up(sites: Pair) -> None:
    overwrite(sites.oslo / "mapped", digits(0))
    sites.oslo.sync()
    with (
        open(sites.lima / "mapped") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view,
    ):

        def fault(_: int) -> None:
            while view[0]:
                pass

        with processes(READERS, fault):
            for number in range(1, 10):
                overwrite(sites.oslo / "mapped", digits(number))
                sites.oslo.sync()
                assert os.pread(file.fileno(), 8, 0) == digits(number)
                assert view[:] == digits(number)


def test_a_store_to_a_busy_mapping_undoes_no_change_to_the_rest_of_its_page(pair: Pair) -> None:
    """The page is read in again after each drop. The store comes at any moment of the change."""
    paths = [pair.oslo / str(number) for number in range(3000)]
    for path in paths:
        path.write_bytes(b"..")
    pair.oslo.sync()
    moment = multiprocessing.RawValue("d")
    ready = multiprocessing.Semaphore(0)

    def store(_: int) -> None:
        for path in paths:
            with open(pair.lima / path.name, "r+b") as file, mmap.mmap(file.fileno(), 0) as page:
                moment.value = math.inf
                ready.release()
                while page[0] and time.monotonic() < moment.value:
                    pass
                page[0] = ord("L")
        ready.release()

    delays = random.Random(1)
    commit_seconds = 0.0
    with processes(1, store):
        for path in paths:
            assert ready.acquire(timeout=PATIENCE_SECONDS)
            with open(path, "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), b"O", 1)
                written = time.monotonic()
                moment.value = written + delays.uniform(0, max(0.003, 2 * commit_seconds))
                os.fsync(file.fileno())
                commit_seconds = time.monotonic() - written
        assert ready.acquire(timeout=PATIENCE_SECONDS)
    converge(pair.oslo, pair.lima)
    found = Counter(path.read_bytes() for path in pair.oslo.mount.iterdir())
    assert found[b"LO"] + found[b"L."] == found[b"LO"] + found[b".O"] == len(paths)
    assert found[b"LO"] > 0, "no store came after its change"


def test_an_open_appender_writes_after_what_has_arrived(sites: Pair) -> None:
    with open(sites.oslo / "log", "ab", buffering=0) as first:
        first.write(b"1")
        sites.oslo.sync()
        with open(sites.lima / "log", "ab", buffering=0) as second:
            for site, file, text in [(sites.lima, second, b"2"), (sites.oslo, first, b"3")] * 2:
                file.write(text)
                site.sync()
    assert (sites.oslo / "log").read_bytes() == (sites.lima / "log").read_bytes() == b"12323"


def test_attributes_follow_when_an_equal_copy_goes_away(pair: Pair) -> None:
    pair.link.cut()
    for site in (pair.oslo, pair.lima):
        (site / "f").write_text("the same")
    # The copy stays while the files are open, so the kernels have the time to cache all.
    with open(pair.oslo / "f"), open(pair.lima / "f"):
        pair.link.heal()
        converge(pair.oslo, pair.lima)
        assert len(pair.oslo.conflicts()) == 1
        for site in (pair.oslo, pair.lima):
            site.mount.stat()
    wait_until(lambda: pair.oslo.conflicts() == pair.lima.conflicts() == [], "the copy to go")
    wait_until(
        lambda: pair.oslo.mount.stat().st_mtime_ns == pair.lima.mount.stat().st_mtime_ns,
        "the kernels to hear of it",
    )
    converge(pair.oslo, pair.lima)


def test_a_daemon_dies_at_once_while_the_kernel_is_being_notified(pair: Pair) -> None:
    """A notice waits for a lock that a lookup holds, and that waits for the daemon."""

    def busy(worker: int) -> None:
        for number in range(10**9):
            if worker == 0:
                with open(pair.oslo / f"name-{number}", "w") as file:
                    os.fsync(file.fileno())
            else:
                os.path.exists(pair.lima / f"absent-{worker}-{number}")

    with processes(3, busy):
        for _ in range(8):
            count = len(os.listdir(pair.lima.mount))
            wait_until(lambda count=count: len(os.listdir(pair.lima.mount)) > count + 9, "names")
            pair.lima.kill()
            assert is_mounted(pair.lima.mount)
            pair.lima.start()
