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


class Page(NamedTuple):
    start: int
    kind: int
    rows: list[bytes]  # From the start of each to the page's end. The value's length comes first.


def pages_of(site: Site) -> Iterator[Page]:
    """Free ones too."""
    database = (site.state / "metadata.mdb").read_bytes()
    for start in range(2 * PAGE, len(database), PAGE):
        data = database[start : start + PAGE]
        (number,) = struct.unpack_from("Q", data)
        kind, end = struct.unpack_from("HH", data, KIND_AT)
        if number * PAGE == start and kind in (BRANCH, LEAF):
            slots = struct.iter_unpack("H", data[SLOTS_AT:end])
            yield Page(start, kind, [data[at:] for (at,) in slots])


def rows_with(site: Site, text: bytes) -> dict[bytes, bytes]:
    """The keys and values, with their checksums, of the rows whose value has `text`."""
    found = {}
    for row in (row for page in pages_of(site) if page.kind == LEAF for row in page.rows):
        value_bytes, _, key_bytes = ROW_HEADER.unpack_from(row)
        rest = row[ROW_HEADER.size :]
        if text in (value := rest[key_bytes : key_bytes + value_bytes]):
            found[rest[:key_bytes]] = value
    return found


def hide_rows(site: Site, rows_to_keep: Callable[[Page], int]) -> None:
    with (site.state / "metadata.mdb").open("r+b", buffering=0) as file:
        for page in pages_of(site):
            if (kept := rows_to_keep(page)) < len(page.rows):
                end_of_slots = struct.pack("H", SLOTS_AT + 2 * kept)
                os.pwrite(file.fileno(), end_of_slots, page.start + END_OF_SLOTS_AT)
