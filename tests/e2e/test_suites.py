"""The outside suites that scripts/install-suites installs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Pair, converge
from needs import require, require_root

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")

PJDFSTEST = """
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}

[settings]
naptime = 0.001
allow_remount = REMOUNT

[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"""

FSX = """
flen = 1048576

[weights]
close_open = 0.2
copy_file_range = 1
fdatasync = 0.02
fsync = 0.02
invalidate = 0.2
mapread = 1
mapwrite = 1
posix_fadvise = 0.5
posix_fallocate = 0.5
punch_hole = 0.5
read = 1
sendfile = 0.5
truncate = 1
write = 1
"""


def run_suite(name: str, *arguments: str | Path) -> str:
    program = CACHE / "patchfs/suites/bin" / name
    require(program.exists(), f"{name} is not installed: run scripts/install-suites")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]
    return done.stdout


def test_pjdfstest(pair: Pair, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    require_root()
    # Remounting needs no helper, and FUSE's would try to start another daemon.
    (tmp_path / "mount").write_text(f'#!/bin/sh\nexec {shutil.which("mount")} -i "$@"\n')
    (tmp_path / "mount").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def cases(remount: str, *patterns: str) -> dict[str, str]:
        config = tmp_path / "pjdfstest.toml"
        config.write_text(PJDFSTEST.replace("REMOUNT", remount))
        output = run_suite(
            "pjdfstest", "-c", config, "-p", pair.oslo.mount, "-s", tmp_path, *patterns
        )
        return dict(re.findall(r"^(\S+::\S+) +(\w+)$", output, re.MULTILINE))

    # The read-only cases run alone: after the others, a remount finds even a tmpfs busy.
    outcomes = cases("false") | cases("true", "erofs")
    assert len(outcomes) > 390
    # The C library knows no LINK_MAX for FUSE.
    assert [case for case in outcomes if outcomes[case] != "ok"] == ["link::link_count_max"]
    converge(pair.oslo, pair.lima)
    assert pair.oslo.conflicts() == []


@pytest.mark.parametrize("seed", ["1", "2"])
def test_fsx(pair: Pair, tmp_path: Path, seed: str) -> None:
    (tmp_path / "fsx.toml").write_text(FSX)
    options = ["-f", tmp_path / "fsx.toml", "-P", tmp_path, "-S", seed, "-N", "2000"]
    assert "A-OK" in run_suite("fsx", *options, pair.oslo / "file")
    converge(pair.oslo, pair.lima)
    assert pair.oslo.conflicts() == []
