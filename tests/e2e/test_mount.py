"""The life of a mount: who may use it, what it waits for, and how it ends."""

import errno
import mmap
import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest
from faults import small_disk
from harness import BIN, MIB, PATIENCE_SECONDS, Cluster, Pair, Site, is_mounted, wait_until
from needs import NOBODY, require_root

# Runs in a mount namespace of its own, where /dev/fuse is open to all, as udev would make it.
AS_A_USER = f"""
mount -t tmpfs tmpfs devices && mknod -m 666 devices/fuse c 10 229
mount --bind devices/fuse /dev/fuse
user="setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
start() {{
  $user ./patchfsd state mount & daemon=$!
  until $user stat -f mount >/dev/null 2>&1 && grep -q " $PWD/mount " /proc/self/mounts; do
    kill -0 $daemon; sleep 0.02
  done
}}
$user mkdir mount
$user ./sitectl init state --site oslo >&2
start
$user sh -ec 'echo mine >mount/f; sync mount/f'
if ls mount; then echo "root got in"; fi
kill -9 $daemon; wait $daemon || true
start
$user cat mount/f
kill $daemon; wait $daemon
if grep " $PWD/mount " /proc/self/mounts; then echo "still mounted"; fi
"""


def children(site: Site) -> list[int]:
    assert site.process is not None
    tasks = Path(f"/proc/{site.process.pid}/task").iterdir()
    return [int(pid) for task in tasks for pid in (task / "children").read_text().split()]


def has_ended(pid: int) -> bool:
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_users_mount_is_theirs_alone_and_comes_back_after_a_kill(cluster: Cluster) -> None:
    require_root()
    home = cluster.root / "home"
    (home / "devices").mkdir(parents=True)
    os.chown(home, NOBODY, NOBODY)
    for program in ("patchfsd", "sitectl"):
        shutil.copy(BIN / program, home)
    # With its own process ids too, so that no daemon outlives a failure.
    done = subprocess.run(
        ["unshare", "--mount-proc", "--pid", "--kill-child", "sh", "-ec", AS_A_USER],
        cwd=home,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert (done.returncode, done.stdout) == (0, "mine\n"), done.stderr


def test_stopping_saves_the_dirty_pages_of_a_mapping(site: Site) -> None:
    content = random.Random(1).randbytes(8 * MIB)
    (site / "f").write_bytes(bytes(len(content)))
    fd = os.open(site / "f", os.O_RDWR)
    with mmap.mmap(fd, 0) as mapping:
        os.close(fd)
        mapping[:] = content
        site.stop()
    site.start()
    assert (site / "f").read_bytes() == content


def test_stopping_saves_them_even_if_the_disk_stalls(cluster: Cluster) -> None:
    with small_disk(cluster, 512 * MIB) as disk, ThreadPoolExecutor() as pool:
        site = cluster.found("oslo", state=disk.state)
        (site / "f").write_bytes(b"old")
        fd = os.open(site / "f", os.O_RDWR)
        mapping = mmap.mmap(fd, 0)
        os.close(fd)
        subprocess.run(["fsfreeze", "--freeze", disk.path], check=True)
        try:
            # This fills the daemon's buffer, so that all writes are held back.
            bulk = pool.submit((site / "bulk").write_bytes, random.Random(1).randbytes(200 * MIB))
            assert not wait([bulk], timeout=3).done
            mapping[:] = b"new"
            os.kill(site.pid, signal.SIGTERM)
            assert isinstance(bulk.exception(PATIENCE_SECONDS), OSError)
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", disk.path], check=True)
            with suppress(OSError):
                mapping.close()
        assert site.wait() == 0
        site.start()
        assert (site / "f").read_bytes() == b"new"


@pytest.mark.parametrize("flags", [os.O_SYNC, os.O_DSYNC | os.O_APPEND, os.O_DSYNC | os.O_DIRECT])
def test_a_synchronous_write_survives_a_kill(site: Site, flags: int) -> None:
    fd = os.open(site / "f", os.O_WRONLY | os.O_CREAT | flags)
    os.write(fd, b"acknowledged")
    site.kill()
    os.close(fd)
    site.start()
    assert (site / "f").read_bytes() == b"acknowledged"


def test_fsync_of_a_directory_survives_a_kill(site: Site) -> None:
    fd = os.open(site.mount, os.O_RDONLY)
    (site / "d").mkdir()
    os.fsync(fd)
    site.kill()
    os.close(fd)
    site.start()
    assert os.listdir(site.mount) == ["d"]


def test_a_killed_daemon_leaves_no_process(site: Site) -> None:
    (notifier,) = children(site)
    site.kill()
    wait_until(lambda: has_ended(notifier), "the notifier to end")


def test_the_daemon_stops_rather_than_show_stale_data(site: Site) -> None:
    (site / "f").write_text("kept")
    os.kill(*children(site), signal.SIGKILL)
    assert site.wait() == 1
    assert "patchfs-notify" in site.log()
    assert not is_mounted(site.mount)
    site.start()
    assert (site / "f").read_text() == "kept"


@pytest.fixture
def cut_off(pair: Pair) -> Pair:
    """Lima has lost the bytes of its file, and cannot reach Oslo."""
    (pair.oslo / "f").write_bytes(random.Random(1).randbytes(MIB))
    pair.oslo.sync()
    pair.lima.stop()
    for segment in pair.lima.segment_files():
        segment.unlink()
    pair.link.cut()
    pair.lima.start()
    return pair


def waiting_reader(path: Path, flags: int = 0) -> subprocess.Popen[bytes]:
    """Writes the file's first page to stdout, or exits with errno. It handles SIGUSR1."""
    program = f"""
import ctypes, os, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: None)
fd, page = os.open(sys.argv[1], {flags}), ctypes.create_string_buffer(4096)
os.write(1, b"!")
if ctypes.CDLL(None, use_errno=True).read(fd, page, 4096) < 0:
    sys.exit(ctypes.get_errno())
os.write(1, page.raw)
"""
    reader = subprocess.Popen(
        [sys.executable, "-c", program, path], stdout=subprocess.PIPE, bufsize=0
    )
    assert reader.stdout is not None and reader.stdout.read(1) == b"!"
    state = Path(f"/proc/{reader.pid}/status")
    wait_until(lambda: "State:\tR" not in state.read_text(), "the read to wait")
    return reader


def test_a_read_waits_for_missing_bytes_and_holds_up_nothing_else(cut_off: Pair) -> None:
    oslo, lima, link = cut_off
    cached, direct, killed = (waiting_reader(lima / "f", f) for f in (0, os.O_DIRECT, os.O_DIRECT))
    direct.send_signal(signal.SIGUSR1)
    killed.terminate()
    killed.communicate()
    (lima / "other").write_text("goes on")
    assert (lima / "other").read_text() == "goes on"
    link.heal()
    for reader in (cached, direct):
        assert reader.communicate()[0] == (oslo / "f").read_bytes()[:4096]


def test_a_read_that_no_one_can_serve_ends_with_eio(cut_off: Pair) -> None:
    reader = waiting_reader(cut_off.lima / "f")
    assert reader.communicate(timeout=PATIENCE_SECONDS)[0] == b""
    assert reader.returncode == errno.EIO


def test_a_waiting_read_does_not_keep_the_daemon_from_stopping(cut_off: Pair) -> None:
    reader = waiting_reader(cut_off.lima / "f")
    cut_off.lima.stop()
    assert reader.communicate()[0] == b""


def test_the_hosts_openssl_settings_do_not_matter(
    cluster: Cluster, monkeypatch: pytest.MonkeyPatch
) -> None:
    settings = cluster.root / "openssl.cnf"
    settings.write_text(
        "openssl_conf = all\n[all]\nalg_section = only\n[only]\ndefault_properties = fips=yes\n"
    )
    monkeypatch.setenv("OPENSSL_CONF", str(settings))
    site = cluster.found("oslo")
    (site / "file").write_bytes(b"bytes" * 1000)
    site.restart()
    assert (site / "file").read_bytes() == b"bytes" * 1000


def test_a_read_of_thousands_of_extents_and_holes_is_whole(cluster: Cluster):
    site = cluster.found("oslo")
    expected = bytearray(3000 * 20)
    with (site / "comb").open("wb", buffering=0) as file:
        for at in range(19, len(expected), 20):
            expected[at] = at % 255 + 1
            os.pwrite(file.fileno(), expected[at : at + 1], at)
        file.truncate(MIB)
    site.restart()
    assert (site / "comb").read_bytes() == expected.ljust(MIB, b"\0")
