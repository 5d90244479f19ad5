"""Real programs at work on a mount, and their results at the other site."""

import os
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from harness import MIB, REPOSITORY, Pair, converge, snapshot
from needs import require_programs


def sh(directory: Path, script: str) -> str:
    """Runs commands that must succeed."""
    git = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=directory, env=os.environ | git, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def test_git(pair: Pair) -> None:
    require_programs("git")
    sh(
        pair.oslo.mount,
        f"""
        git init -b main repository && cd repository
        git config user.name test && git config user.email test@example.org
        cp -r '{REPOSITORY}/src' . && git add . && git commit -m first
        git checkout -b side && git mv src moved && git commit -m moved
        git checkout main && echo more >>src/CMakeLists.txt && git commit -am more
        git merge side -m merged && git gc --prune=now && git fsck --strict
        """,
    )
    converge(pair.oslo, pair.lima)
    assert sh(pair.lima / "repository", "git fsck --strict && git status --porcelain") == ""
    sh(pair.lima / "repository", "git rm -r moved/core && git commit -m removed")
    converge(pair.lima, pair.oslo)
    assert (
        sh(pair.oslo / "repository", "git fsck --strict && git log -1 --format=%s") == "removed\n"
    )
    assert pair.oslo.conflicts() == []


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite(pair: Pair, journal: str) -> None:
    expected = {}
    rows = random.Random(1)
    for site in (pair.oslo, pair.lima, pair.oslo):
        with closing(sqlite3.connect(site / "data.db")) as database:
            assert database.execute(f"pragma journal_mode = {journal}").fetchone() == (journal,)
            database.execute("create table if not exists t (k integer primary key, v blob)")
            assert dict(database.execute("select * from t")) == expected
            for _ in range(20):
                batch = {rows.randrange(2000): rows.randbytes(500) for _ in range(50)}
                with database:
                    database.executemany("replace into t values (?, ?)", batch.items())
                expected |= batch
            database.execute("vacuum")
            assert database.execute("pragma integrity_check").fetchone() == ("ok",)
        site.sync()
    converge(pair.oslo, pair.lima)
    assert pair.oslo.conflicts() == []


def test_rsync(pair: Pair, tmp_path: Path) -> None:
    require_programs("rsync")

    def kept(root: Path) -> dict[str, tuple]:
        return {
            name: (e.mode, e.uid, e.gid, e.mtime_ns // 10**9, e.content, e.xattrs)
            for name, e in snapshot(root).items()
        }

    sh(tmp_path, f"cp -r '{REPOSITORY}/src' . && ln -s src link && mkfifo fifo")
    (tmp_path / "large").write_bytes(random.Random(1).randbytes(3 * MIB))
    os.link(tmp_path / "large", tmp_path / "src/twin")
    os.setxattr(tmp_path / "large", "user.colour", b"red")
    for change in ("true", "rm -r src/core && echo more >>large && chmod 600 large"):
        sh(tmp_path, f"{change}; rsync -aHX --delete ./ '{pair.oslo.mount}/copy'")
        converge(pair.oslo, pair.lima)
        assert kept(pair.lima / "copy") == kept(tmp_path)
        assert (pair.lima / "copy/large").samefile(pair.lima / "copy/src/twin")


def test_a_compiler_build(pair: Pair) -> None:
    require_programs("cmake", "ninja", "cc")
    units = [f"unit{n}" for n in range(12)]
    for n, unit in enumerate(units):
        (pair.oslo / f"{unit}.c").write_text(f"int {unit}(void) {{ return {n}; }}\n")
    (pair.oslo / "main.c").write_text(
        "#include <stdio.h>\n"
        + "".join(f"int {unit}(void);\n" for unit in units)
        + f'int main(void) {{ printf("%d", {"+".join(f"{unit}()" for unit in units)}); }}\n'
    )
    (pair.oslo / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(sum C)\n"
        "file(GLOB units unit*.c)\nadd_library(units ${units})\n"
        "add_executable(sum main.c)\ntarget_link_libraries(sum units)\n"
    )
    sh(pair.oslo.mount, "cmake -G Ninja -B build && ninja -C build")
    assert "no work to do" in sh(pair.oslo.mount, "ninja -C build")
    converge(pair.oslo, pair.lima)
    assert sh(pair.lima.mount, "build/sum") == "66"

    (pair.lima / "unit0.c").write_text("int unit0(void) { return 100; }\n")
    pair.lima.sync()
    sh(pair.oslo.mount, "ninja -C build")
    converge(pair.oslo, pair.lima)
    assert sh(pair.lima.mount, "build/sum") == "166"


def test_dbench(pair: Pair) -> None:
    require_programs("dbench")
    output = sh(pair.oslo.mount, "dbench --directory=. --timelimit=5 4")
    assert "Throughput" in output
    assert "failed" not in output.partition("releasing clients")[2] and "ERROR" not in output
    converge(pair.oslo, pair.lima)


@pytest.mark.parametrize(
    "job",
    [
        "--rw=write --bs=1m --size=32m",
        "--rw=randwrite --bsrange=512-64k --size=8m --numjobs=2",
        "--rw=randwrite --bs=4k --size=8m --ioengine=libaio --iodepth=16 --direct=1",
        "--rw=randwrite --bs=4k --size=8m --ioengine=mmap",
    ],
)
def test_fio(pair: Pair, job: str) -> None:
    require_programs("fio")
    fio = f"fio --name=job --verify=crc32c --verify_fatal=1 --verify_state_save=0 {job}"
    sh(pair.oslo.mount, f"{fio} --end_fsync=1")
    converge(pair.oslo, pair.lima)
    sh(pair.lima.mount, f"{fio} --verify_only")
