"""The outside suites that scripts/install-suites installs."""

import os
import re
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
allow_remount = false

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


def test_pjdfstest(pair: Pair, tmp_path: Path) -> None:
    require_root()
    (tmp_path / "pjdfstest.toml").write_text(PJDFSTEST)
    output = run_suite(
        "pjdfstest", "-c", tmp_path / "pjdfstest.toml", "-p", pair.oslo.mount, "-s", tmp_path
    )
    print(output)
    summary = re.search(r"(\d+) failed, (\d+) skipped, (\d+) passed", output)
    assert summary and int(summary[1]) == 0 and int(summary[3]) > 300, output
    converge(pair.oslo, pair.lima)
    assert pair.oslo.conflicts() == []


@pytest.mark.parametrize("seed", ["1", "2"])
def test_fsx(pair: Pair, tmp_path: Path, seed: str) -> None:
    (tmp_path / "fsx.toml").write_text(FSX)
    options = ["-f", tmp_path / "fsx.toml", "-P", tmp_path, "-S", seed, "-N", "3000"]
    assert "A-OK" in run_suite("fsx", *options, pair.oslo / "file")
    converge(pair.oslo, pair.lima)
    assert pair.oslo.conflicts() == []
