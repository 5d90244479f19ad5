"""Work at site A, timed until it shows at site B."""

from __future__ import annotations

import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from contenders import Contender
from figures import Column
from harness import wait_until
from measure import Tree, anonymous_memory, shell, timed, warm

BLOCK = 4096
SAMPLES = 15
PATIENCE_SECONDS = 150


def until(shows: Callable[[], object], pause_seconds: float = 0.001) -> None:
    def is_shown() -> object:
        try:
            return shows()
        except FileNotFoundError:
            return False

    wait_until(is_shown, "it to show at B", PATIENCE_SECONDS, pause_seconds)


class Transfers:
    def __init__(self, sites: Contender, column: Column) -> None:
        self.sites, self.column = sites, column
        self.a, self.b = sites.a, sites.b
        self.entries = 0
        self.large = bytearray()
        for name in "first", "second":  # SeaweedFS makes its volumes for these.
            self.send(name, os.urandom(1000))

    @contextmanager
    def traffic(self, row: str, unit: str, per: int = 1, early_row: str = "") -> Iterator[None]:
        """In both directions, until all is collected; for `early_row`, until it first rests."""
        self.sites.collect()
        before = self.sites.wire_bytes()
        yield
        self.sites.rest()
        if early_row:
            self.column.add(early_row, self.sites.wire_bytes() - before, unit)
        self.sites.collect()
        self.column.add(row, (self.sites.wire_bytes() - before) / per, unit)

    def send(self, name: str, content: bytes) -> None:
        self.entries += 1
        (self.a / name).write_bytes(content)
        until(lambda: (self.b / name).read_bytes() == content)

    def median_delay(self, row: str, work: Callable[[int], None]) -> None:
        seconds = []
        for sample in range(SAMPLES):
            time.sleep(random.uniform(0.2, 0.3))
            seconds.append(timed(lambda sample=sample: work(sample)))
            if sample >= 2 and sum(seconds) > 5:
                break
        self.column.add(row, statistics.median(seconds), "ms")

    def small_file(self) -> None:
        self.median_delay("small", lambda sample: self.send(f"small{sample}", os.urandom(1000)))

    def await_large(self) -> None:
        until(lambda: (self.b / "large").stat().st_size == len(self.large), 0.01)

    def large_file(self, size: int) -> None:
        def send() -> None:
            (self.a / "large").write_bytes(self.large)
            self.await_large()

        self.large = bytearray(os.urandom(size))
        self.entries += 1
        self.column.add("large", size / timed(send) / self.sites.wan.bytes_per_second, "%")
        assert (self.b / "large").read_bytes() == self.large

    def overwrite(self) -> None:
        def change(_: int) -> None:
            offset, block = random.randrange(len(self.large) // BLOCK) * BLOCK, os.urandom(BLOCK)
            self.large[offset : offset + BLOCK] = block
            with (self.a / "large").open("r+b", buffering=0) as file:
                os.pwrite(file.fileno(), block, offset)
            until(lambda: read_block(self.b / "large", offset) == block)

        def read_block(path: Path, offset: int) -> bytes:
            with path.open("rb", buffering=0) as file:
                return os.pread(file.fileno(), BLOCK, offset)

        with self.traffic("overwrite collected", "kB", early_row="overwrite bytes"):
            change(0)
        self.median_delay("overwrite", change)
        assert (self.b / "large").read_bytes() == self.large

    def save_anew(self) -> None:
        middle = len(self.large) // 2
        self.large[middle:middle] = os.urandom(1000)
        with self.traffic("save", "MB"):
            (self.a / "large").write_bytes(self.large)
            self.await_large()
        assert (self.b / "large").read_bytes() == self.large

    def tree(self, tree: Tree) -> None:
        def send() -> None:
            shell("tar", "-xf", tree.archive, "-C", self.a)
            self.sites.deliver(self.entries)

        self.entries += tree.entries
        warm(tree.archive)
        with ExitStack() as stack:
            stack.enter_context(self.traffic(f"{tree.name} bytes", "MB"))
            memory = [stack.enter_context(anonymous_memory(pid)) for pid in self.sites.daemons]
            cpu_seconds = self.sites.cpu_seconds()
            self.column.add(tree.name, timed(send), "s")
        self.column.add(f"{tree.name} cpu", self.sites.cpu_seconds() - cpu_seconds, "s")
        self.column.add(f"{tree.name} memory", max(max(m.samples) for m in memory), "MiB")
        tree.compare(self.b)

    def rename_and_remove(self, tree: Tree) -> None:
        with self.traffic("rename", "kB"):
            (self.a / tree.top).rename(self.a / "renamed")
            until(lambda: not (self.b / tree.top).exists(), 0.01)
            self.sites.deliver(self.entries)
        tree.compare(self.b, "renamed")
        self.entries -= tree.entries
        with self.traffic("remove", "B", per=tree.entries):
            shell("rm", "-rf", self.a / "renamed")
            until(lambda: not (self.b / "renamed").exists(), 0.01)
            self.sites.deliver(self.entries)
