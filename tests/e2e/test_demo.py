"""scripts/demo, from a pipe and at a terminal."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BIN, PATIENCE_SECONDS, REPOSITORY

DEMO = REPOSITORY / "scripts/demo"


def environment(scratch: Path) -> dict[str, str]:
    return {**os.environ, "PATCHFS_BIN": str(BIN), "TMPDIR": str(scratch)}


def assert_nothing_left(demo: subprocess.Popen, scratch: Path) -> None:
    assert os.listdir(scratch) == []
    assert str(scratch) not in Path("/proc/self/mountinfo").read_text()
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


def test_it_shows_a_conflict_resolving_and_exits_by_itself(tmp_path: Path):
    with subprocess.Popen(
        [DEMO],
        env=environment(tmp_path),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        output = demo.communicate()[0]
    assert demo.returncode == 0, output
    for shown in [
        "\noslo: began\noslo: cut off\nlima: cut off\n",
        "\nnorth.txt\nsouth.txt\n",
        "\nlima/plan.txt:wait until June\n",
        "\ncopy: plan.conflict-oslo-",
        "\noslo/plan.txt:ship in May\n",
        "conflicts: 0\n",
    ]:
        assert shown in output
    assert_nothing_left(demo, tmp_path)


def test_at_a_terminal_the_mounts_stay_up_until_it_is_stopped(tmp_path: Path):
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen(
            [DEMO], env=environment(tmp_path), stdin=theirs, stdout=theirs, start_new_session=True
        ) as demo,
        open(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        try:
            output = b""
            while b"Press Enter" not in output:
                output += terminal.read(4096)
            (work,) = tmp_path.iterdir()
            for site in "oslo", "lima":
                assert (work / site / "plan.txt").read_text() == "ship in May\n"
        finally:
            os.killpg(demo.pid, signal.SIGTERM)
            demo.wait(PATIENCE_SECONDS)
    assert_nothing_left(demo, tmp_path)
