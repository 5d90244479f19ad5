"""Each conflict rule, once, through real mounts.

All rows share one partition, each in a directory of its own. Lima always acts after oslo.
"""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import Cluster, Pair, converge, sitectl, wait_until


class Row(NamedTuple):
    """Shell commands, and the files that remain. `f.@oslo` stands for oslo's conflict copy of f."""

    before: str
    at_oslo: str
    at_lima: str
    outcome: dict[str, str]


# `put FILE OFFSET TEXT` writes in place; `save FILE TEXT` goes through a temporary file.
HELPERS = """
put() { printf "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }
save() { printf "$2" > "$1.tmp" && mv "$1.tmp" "$1"; }
"""
OLD = "printf old > f"
VIM = "mv f f~; printf B > f; rm f~"
TREE = "mkdir -p d/e; printf old > d/e/f; printf x > d/e/other; printf x > d/top"
BOTH = {"f": "B", "f.@oslo": "A"}

ROWS = {
    "1 rewrites": Row(
        OLD, "printf x > f; printf AAA > f", "printf BBB > f", {"f": "BBB", "f.@oslo": "AAA"}
    ),
    "2 saves by rename": Row(OLD, "save f A", "save f B", BOTH),
    "2 save and rewrite": Row(OLD, "save f A", "printf B > f", BOTH),
    "3 ranges": Row(OLD, "put f 0 A", "put f 2 B", {"f": "olB", "f.@oslo": "Ald"}),
    "4 appends": Row(
        OLD,
        "printf A1 >> f; printf A2 >> f",
        "printf B1 >> f; printf B2 >> f",
        {"f": "oldA1A2B1B2"},
    ),
    "5 append and rewrite": Row(
        OLD, "printf A >> f", "printf B > f", {"f": "B", "f.@oslo": "oldA"}
    ),
    "5 append and truncate": Row(
        OLD, "printf A >> f", "truncate -s 1 f", {"f": "o", "f.@oslo": "oldA"}
    ),
    "6 creates": Row("", "printf A > f", "printf B > f", BOTH),
    "7 equal rewrites": Row(OLD, "printf same > f", "printf same > f", {"f": "same"}),
    "7 equal creates": Row("", "printf same > f", "printf same > f", {"f": "same"}),
    "8 directories": Row(
        "",
        "mkdir -p d/e; printf A > d/a; printf A > d/e/a",
        "mkdir -p d/e; printf B > d/b; printf B > d/e/b",
        {"d/a": "A", "d/b": "B", "d/e/a": "A", "d/e/b": "B"},
    ),
    "9 file then directory": Row(
        "", "printf A > x", "mkdir x; printf B > x/b", {"x/b": "B", "x.@oslo": "A"}
    ),
    "9 directory then file": Row(
        "", "mkdir x; printf A > x/a", "printf B > x", {"x/a": "A", "x.@lima": "B"}
    ),
    "10 edit then delete": Row(OLD, "put f 0 A", "rm f", {"f": "Ald"}),
    "10 delete then edit": Row(OLD, "rm f", "put f 0 B", {"f": "Bld"}),
    "11 edit then rm -rf": Row(TREE, "put d/e/f 0 A", "rm -rf d", {"d/e/f": "Ald"}),
    "11 rm -rf then create": Row(TREE, "rm -rf d", "printf B > d/e/new", {"d/e/new": "B"}),
    "12 edit and rename": Row(
        "mkdir d; printf old > d/f", "put d/f 0 A", "mv d/f d/g; mv d e", {"e/g": "Ald"}
    ),
    "13 renames of one file": Row(OLD, "mv f x", "mv f y", {"y": "old"}),
    "14 renames to one name": Row(
        "printf F > f; printf G > g", "mv f x", "mv g x", {"x": "G", "x.@oslo": "F"}
    ),
    "14 directories to one name": Row(
        "mkdir f g; printf F > f/in; printf G > g/in",
        "mv f x",
        "mv g x",
        {"x/in": "G", "x.@oslo/in": "F"},
    ),
    "15 rename then delete": Row(OLD, "mv f x", "rm f", {"x": "old"}),
    "15 delete then rename": Row(OLD, "rm f", "mv f x", {"x": "old"}),
    "16 cycle": Row(
        "mkdir a b; printf A > a/in; printf B > b/in",
        "mv a b/",
        "mv b a/",
        {"b/in": "B", "b/a/in": "A"},
    ),
    "17 attributes": Row(
        OLD, "chmod 600 f; touch -d @1000 f", "put f 0 B; touch -d @2000 f", {"f": "Bld"}
    ),
    "18 link and delete": Row(OLD, "ln f g", "rm f", {"g": "old"}),
    "18 link and edit": Row(OLD, "ln f g", "put f 0 B", {"f": "Bld", "g": "Bld"}),
    "19 deletes": Row(OLD, "rm f", "rm f", {}),
    "21 edit then vim": Row(OLD, "put f 0 A", VIM, {"f": "B", "f.@oslo": "Ald"}),
    "21 vim then edit": Row(OLD, VIM, "put f 0 A", {"f": "B", "f.@lima": "Ald"}),
}


def shell(directory: Path, script: str) -> None:
    subprocess.run(["sh", "-ec", HELPERS + script], cwd=directory, check=True)


def files_in(directory: Path) -> dict[str, str]:
    found = [
        (re.sub(r"conflict-(\w+)-\d{8}-\d{6}", r"@\1", str(path.relative_to(directory))), path)
        for path in directory.rglob("*")
        if path.is_file()
    ]
    assert len(dict(found)) == len(found), f"more than one copy: {found}"
    return {name: path.read_text() for name, path in found}


def take_places_in_order(mount: Path) -> None:
    """Buffered writes become patches, so whatever comes next is later."""
    root = os.open(mount, os.O_RDONLY)
    os.fsync(root)
    os.close(root)


@pytest.fixture(scope="module")
def healed(module_cluster: Cluster) -> Pair:
    oslo, lima, link = pair = module_cluster.pair(delay="5ms")
    for name, row in ROWS.items():
        (oslo / name).mkdir()
        shell(oslo / name, row.before)
    converge(oslo, lima)

    link.cut()
    for name, row in ROWS.items():
        shell(oslo / name, row.at_oslo)
    take_places_in_order(oslo.mount)
    os.setxattr(lima / "17 attributes/f", "user.colour", b"red")
    for name, row in ROWS.items():
        shell(lima / name, row.at_lima)
    link.heal()

    oslo.sync()
    lima.sync()
    wait_until(
        lambda: not any(each["copy"]["path"].startswith("7 ") for each in oslo.conflicts()),
        "equal copies to go",
    )
    converge(oslo, lima)
    return pair


@pytest.mark.parametrize("name", ROWS)
def test_row(healed: Pair, name: str):
    assert files_in(healed.oslo / name) == ROWS[name].outcome
    assert files_in(healed.lima / name) == ROWS[name].outcome


def test_row_17_keeps_each_attribute_and_the_later_of_two(healed: Pair):
    file = healed.oslo / "17 attributes/f"
    assert file.stat().st_mode & 0o777 == 0o600
    assert os.getxattr(file, "user.colour") == b"red"
    assert file.stat().st_mtime == 2000


def test_row_18_counts_links(healed: Pair):
    assert (healed.lima / "18 link and delete/g").stat().st_nlink == 1
    f, g = ((healed.lima / "18 link and edit" / name).stat() for name in "fg")
    assert (f.st_ino, f.st_nlink) == (g.st_ino, 2)


def test_every_copy_is_listed_and_counted(healed: Pair):
    copies = sorted(
        str(path.relative_to(healed.oslo.mount)) for path in healed.oslo.mount.rglob("*.conflict-*")
    )
    assert copies
    for site in healed.oslo, healed.lima:
        assert sorted(each["copy"]["path"] for each in site.conflicts()) == copies
        assert site.status()["conflicts"] == len(copies)


def test_row_20_an_open_descriptor_stays_on_its_version(pair: Pair):
    oslo, lima, link = pair
    (oslo / "f").write_text("old")
    converge(oslo, lima)
    link.cut()
    with (oslo / "f").open("r+b", buffering=0) as held:
        held.write(b"AAAA")
        os.fsync(held.fileno())
        (lima / "f").write_text("B")
        link.heal()
        converge(oslo, lima)
        held.write(b"aa")
        assert os.pread(held.fileno(), 100, 0) == b"AAAAaa"
    converge(oslo, lima)
    assert files_in(lima.mount) == {"f": "B", "f.@oslo": "AAAAaa"}


def test_conflicts_are_listed_and_then_resolved_with_mv_and_rm(pair: Pair):
    oslo, lima, link = pair
    hostile = os.fsdecode(b"a\n\x1b[31m\xff.txt")
    names = [hostile, "keep both.txt", "keep mine.txt", "keep theirs.txt"]
    assert sitectl("conflicts", oslo.state) == "No conflicts.\n"
    link.cut()
    began = int(time.time())
    for site in oslo, lima:
        for name in names:
            (site / name).write_text(site.name)
        take_places_in_order(site.mount)
    link.heal()
    converge(oslo, lima)

    listed = {each["winner"]["path_escaped"]: each for each in lima.conflicts()}
    assert sorted(listed) == [r"a\n\x1b[31m\xff.txt", *names[1:]]
    for each in listed.values():
        assert (each["copy"]["site"], each["winner"]["site"]) == ("oslo", "lima")
        assert began <= each["copy"]["time"] <= each["winner"]["time"] <= time.time()
    text = sitectl("conflicts", lima.state)
    assert re.search(r"copy: keep mine\.conflict-oslo-\d{8}-\d{6}\.txt \(oslo, .* UTC\)", text)
    assert r"winner: a\n\x1b[31m\xff.txt (lima, " in text
    assert "\x1b" not in text
    assert "conflicts: 4" in sitectl("status", oslo.state)

    (oslo / listed["keep both.txt"]["copy"]["path"]).rename(oslo / "kept.txt")
    (oslo / listed["keep mine.txt"]["copy"]["path"]).rename(oslo / "keep mine.txt")
    (lima / listed["keep theirs.txt"]["copy"]["path"]).unlink()
    (hostile_copy,) = lima.mount.glob("a*.conflict-*")
    hostile_copy.unlink()
    converge(oslo, lima)
    assert files_in(lima.mount) == {
        hostile: "lima",
        "keep both.txt": "lima",
        "kept.txt": "oslo",
        "keep mine.txt": "oslo",
        "keep theirs.txt": "lima",
    }
    assert oslo.conflicts() == lima.conflicts() == []
    assert oslo.status()["conflicts"] == 0
