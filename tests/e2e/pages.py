"""Damages the headers of LMDB's pages, which no checksum covers."""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from harness import Site

PAGE = os.sysconf("SC_PAGE_SIZE")
BRANCH, LEAF = 1, 2
# The header has the kind and the end of the slots. Each slot says where one row lies.
KIND_AT, END_OF_SLOTS_AT, SLOTS_AT = 10, 12, 16


class Page(NamedTuple):
    kind: int
    rows: list[bytes]  # From the start of each to the page's end. The value's length comes first.


def hide_rows(site: Site, rows_to_keep: Callable[[Page], int]) -> None:
    with (site.state / "metadata.mdb").open("r+b", buffering=0) as file:
        for start in range(2 * PAGE, file.seek(0, os.SEEK_END), PAGE):
            data = os.pread(file.fileno(), PAGE, start)
            (number,) = struct.unpack_from("Q", data)
            kind, end = struct.unpack_from("HH", data, KIND_AT)
            if number * PAGE != start or kind not in (BRANCH, LEAF):
                continue
            page = Page(kind, [data[at:] for (at,) in struct.iter_unpack("H", data[SLOTS_AT:end])])
            if (kept := rows_to_keep(page)) < len(page.rows):
                os.pwrite(
                    file.fileno(), struct.pack("H", SLOTS_AT + 2 * kept), start + END_OF_SLOTS_AT
                )
