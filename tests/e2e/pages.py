"""Reads LMDB's pages, and damages their headers, which no checksum covers."""

import os
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness import Site

PAGE = os.sysconf("SC_PAGE_SIZE")
BRANCH, LEAF = 1, 2
# The header has the kind and the end of the slots. Each slot says where one row lies.
KIND_AT, END_OF_SLOTS_AT, SLOTS_AT = 10, 12, 16
ROW_HEADER = struct.Struct("IHH")  # The length of the value, flags, and that of the key.


class Row(NamedTuple):
    key: bytes
    value: bytes  # With its checksums. It means nothing in a branch, or if it is kept apart.


class Page(NamedTuple):
    start: int
    kind: int
    rows: list[Row]


def row_at(page: bytes, start: int) -> Row:
    value_bytes, _, key_bytes = ROW_HEADER.unpack_from(page, start)
    rest = page[start + ROW_HEADER.size :]
    return Row(rest[:key_bytes], rest[key_bytes : key_bytes + value_bytes])


def pages_of(site: Site) -> Iterator[Page]:
    """Free ones too."""
    database = (site.state / "metadata.mdb").read_bytes()
    for start in range(2 * PAGE, len(database), PAGE):
        data = database[start : start + PAGE]
        (number,) = struct.unpack_from("Q", data)
        kind, end = struct.unpack_from("HH", data, KIND_AT)
        if number * PAGE == start and kind in (BRANCH, LEAF):
            slots = struct.iter_unpack("H", data[SLOTS_AT:end])
            yield Page(start, kind, [row_at(data, at) for (at,) in slots])


def rows_with(site: Site, text: bytes) -> dict[bytes, bytes]:
    """The values, by key, that have `text`."""
    rows = (row for page in pages_of(site) if page.kind == LEAF for row in page.rows)
    return {key: value for key, value in rows if text in value}


def hide_rows(site: Site, rows_to_keep: Callable[[Page], int]) -> None:
    with (site.state / "metadata.mdb").open("r+b", buffering=0) as file:
        for page in pages_of(site):
            if (kept := rows_to_keep(page)) < len(page.rows):
                end_of_slots = struct.pack("H", SLOTS_AT + 2 * kept)
                os.pwrite(file.fileno(), end_of_slots, page.start + END_OF_SLOTS_AT)
