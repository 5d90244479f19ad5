"""sitectl and patchfsd as an operator uses them, mistakes included."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import (
    Argument,
    Cluster,
    Pair,
    Site,
    command,
    converge,
    free_address,
    is_mounted,
    run,
    sitectl,
    wait_until,
)


def refused(program: str, *arguments: Argument, cause: str, code: int = 1) -> str:
    """Expects one message: the cause, then the remedy."""
    done = run(program, *arguments)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    first, remedy = done.stderr.splitlines()
    assert first.startswith(f"{program}: ")
    assert cause in first
    return remedy


def contents(directory: Path) -> dict[Path, bytes]:
    """All that matters in a state directory. LMDB's lock file changes at each opening."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith("-lock")}


def occupy(address: str) -> socket.socket:
    host, port = address.split(":")
    return socket.create_server((host, int(port)))


@pytest.fixture
def stopped(site: Site) -> Site:
    (site / "file").write_text("precious")
    site.stop()
    return site


def assert_unharmed(site: Site) -> None:
    site.start()
    assert (site / "file").read_text() == "precious"


@pytest.mark.parametrize("program", ["sitectl", "patchfsd"])
def test_version_and_help(program: str):
    version, usage = run(program, "--version"), run(program, "--help")
    assert (version.returncode, usage.returncode) == (0, 0)
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", version.stdout)
    assert "Example" in usage.stdout
    assert run(program).returncode == 2
    assert run(program, "--frobnicate").returncode == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("init", "--site"),
        ("init --site a/b", "--site"),
        ("init --site oslo --name \x1b", r'--name: "\x1b"'),
        ("init --site oslo --listen 7000", "--listen"),
        ("init --site oslo --listen 0.0.0.0:7000", "cannot dial 0.0.0.0:7000"),
        ("init --site oslo --listen [::]:7000 --advertise [::]:7000", "cannot dial [::]:7000"),
        ("init --site oslo --advertise 127.0.0.1:7000", "without --listen"),
        ("join --site lima", "TOKEN"),
        ("invite --expires soon", "--expires"),
        ("invite --expires 0", "--expires"),
        ("invite --keyless --recovery", "--keyless"),
        ("sync --timeout never", "--timeout"),
        ("set history long", "history"),
        ("set colour red", '"colour"'),
        ("set listen 7000", "is not an address"),
        ("get colour", '"colour"'),
    ],
)
def test_wrong_usage(cluster: Cluster, arguments: str, cause: str):
    name, *rest = arguments.split()
    refused("sitectl", name, cluster.root / "state", *rest, cause=cause, code=2)
    assert os.listdir(cluster.root) == []


def test_a_new_volume_and_its_state_directory(site: Site):
    root = site.mount.stat()
    assert (stat.S_IMODE(root.st_mode), root.st_uid) == (0o755, os.geteuid())
    assert os.listdir(site.mount) == []
    (site / "file").write_bytes(os.urandom(10_000))
    site.sync()
    assert {"node.key", "volume.key", "control.sock"} <= set(os.listdir(site.state))
    assert site.segment_files()
    for path in site.state, *site.state.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    assert f"node: oslo (server), mounted on {site.mount}\n" in sitectl("status", site.state)


def test_init_takes_an_empty_mount_point_or_a_long_new_path(cluster: Cluster):
    disk = cluster.root / "disk"
    (disk / "lost+found").mkdir(parents=True)
    assert cluster.found("oslo", state=disk).status()["name"] == "oslo"
    assert stat.S_IMODE(disk.stat().st_mode) == 0o700
    long = cluster.root / ("long " * 40) / ("longer" * 40)
    assert cluster.found("lima", state=long).status()["name"] == "lima"


def test_init_takes_over_from_one_that_was_killed(cluster: Cluster):
    site = cluster.site("oslo")
    site.state.mkdir()
    for name in "patchfs.draft", "node.key", "metadata.mdb":
        (site.state / name).touch()
    assert "again" in refused("patchfsd", site.state, cause="has not finished")
    sitectl("init", site.state, "--site", "oslo")
    site.start()


def test_names_stay_text(cluster: Cluster):
    site = cluster.site("oslo")
    sitectl("init", site.state, "--site", 'Zürich "{}"', "--name", "a\u202eb")
    site.start()
    assert (site.status()["site"], site.status()["name"]) == ('Zürich "{}"', "a\u202eb")
    assert sitectl("status", site.state, "--json").isascii()
    assert r'node: a\xe2\x80\xaeb (server at Zürich "{}")' in sitectl("status", site.state)
    assert "\u202e" not in site.log()


def test_init_and_join_overwrite_nothing(cluster: Cluster, stopped: Site):
    token = cluster.found("lima").invite()
    other = cluster.root / "other"
    other.mkdir(mode=0o755)
    (other / "segments").write_text("someone's")
    for directory, cause in (stopped.state, "already a state directory"), (other, "not empty"):
        before = contents(directory), directory.stat().st_mode
        refused("sitectl", "init", directory, "--site", "x", cause=cause)
        refused("sitectl", "join", directory, token, "--site", "x", cause=cause)
        assert (contents(directory), directory.stat().st_mode) == before
    refused("sitectl", "init", other / "segments", "--site", "x", cause="Not a directory")
    assert_unharmed(stopped)
    sitectl("join", cluster.root / "pune", token, "--site", "pune")


def test_a_directory_that_is_not_initialised(cluster: Cluster):
    for directory in cluster.root, cluster.root / "absent":
        assert "sitectl init" in refused("patchfsd", directory, cause="not initialised")
        assert "sitectl init" in refused("sitectl", "status", directory, cause="not initialised")
    assert os.listdir(cluster.root) == []


def test_a_directory_in_use(cluster: Cluster, site: Site):
    cause = f"in use by process {site.process.pid}"
    refused("patchfsd", site.state, cluster.site("second").mount, cause=cause)
    refused("patchfsd", site.state, site.mount, cause=cause)
    (site / "file").write_text("still here")
    site.sync()


def test_a_daemon_that_is_not_running(site: Site):
    site.kill()
    for name in "status", "invite", "sync", "conflicts", "get":
        assert "patchfsd" in refused("sitectl", name, site.state, cause="not running")
    site.start()
    assert site.status()["mount_point"] == str(site.mount)


def test_bad_mount_points(cluster: Cluster, stopped: Site):
    (cluster.root / "alias").symlink_to(stopped.state)
    for path, cause in [
        (cluster.root / "absent", "absent"),
        (stopped.log_path, stopped.log_path.name),
        (cluster.root, "state directory"),
        (stopped.state, "state directory"),
        (cluster.root / "alias/segments", "lies inside"),
    ]:
        refused("patchfsd", stopped.state, path, cause=cause)
    assert_unharmed(stopped)


def test_a_port_that_is_taken(cluster: Cluster, stopped: Site):
    with occupy(stopped.address):
        refused("patchfsd", stopped.state, stopped.mount, cause=f"listen on {stopped.address}")
    assert not is_mounted(stopped.mount)
    assert_unharmed(stopped)

    token, lima, address = stopped.invite(), cluster.site("lima"), free_address()
    join = ["join", lima.state, token, "--site", "lima", "--listen", address]
    with occupy(address):
        refused("sitectl", *join, cause=f"listen on {address}")
    assert not lima.state.exists()
    assert stopped.status()["peers"] == []
    sitectl(*join)


def test_unknown_format_versions(stopped: Site):
    key, database = stopped.state / "node.key", stopped.state / "metadata.mdb"
    for path, label in (key, b"PatchFS key\n"), (database, b"format"):
        whole = path.read_bytes()
        known = re.search(re.escape(label) + rb"\0\0\0[^\0]", whole)[0]
        path.write_bytes(whole.replace(known, label + struct.pack(">I", 999)))
        before = contents(stopped.state)
        refused("patchfsd", stopped.state, stopped.mount, cause="format version 999")
        assert contents(stopped.state) == before
        path.write_bytes(whole)
    assert_unharmed(stopped)


def test_damaged_keys_and_databases_get_the_way_to_recover(stopped: Site):
    key, database = stopped.state / "volume.key", stopped.state / "metadata.mdb"
    for path, damage in [
        (key, lambda whole: whole[:20] + bytes([whole[20] ^ 1]) + whole[21:]),
        (key, lambda whole: whole[:20]),
        (database, lambda whole: whole[:8192]),
        (database, lambda whole: whole[:8192] + b"\xa5" * (len(whole) - 8192)),
    ]:
        whole = path.read_bytes()
        path.write_bytes(damage(whole))
        assert "join" in refused("patchfsd", stopped.state, stopped.mount, cause="damaged")
        path.write_bytes(whole)
    assert_unharmed(stopped)


def test_the_key_of_another_node(cluster: Cluster, stopped: Site):
    sitectl("init", cluster.root / "other", "--site", "other")
    shutil.copy(cluster.root / "other/node.key", stopped.state)
    refused("patchfsd", stopped.state, cause="node.key does not belong")


def test_a_database_that_is_cut_short_under_the_daemon(site: Site):
    (site / "file").write_text("text")
    site.sync()
    os.truncate(site.state / "metadata.mdb", 0)
    with pytest.raises(OSError):
        (site / "other").write_text("text")
    assert site.wait() == 1
    assert "is damaged" in site.log()


def test_settings_are_read_as_editors_save_them(pair: Pair):
    oslo, lima, _ = pair
    assert "set DIR listen" in refused("sitectl", "invite", lima.state, cause="only dials out")
    lima.stop()
    settings = lima.state / "settings.toml"
    for text, cause in [
        ('\nlisen = "127.0.0.1:7000"', 'line 2: there is no setting "lisen"'),
        ("listen = [7000]", "line 1: listen"),
        ('listen = "7000"', '"7000" is not an address'),
        ("listen: here", "settings.toml: line 1"),
    ]:
        settings.write_text(text)
        refused("patchfsd", lima.state, cause=cause)

    address = free_address()
    settings.write_bytes(f'\ufeff# Edited.\r\nlisten = "{address}"\r\n'.encode())
    lima.start()
    lima.sync()
    assert sitectl("get", lima.state, "advertise") == f"{address}\n"
    assert oslo.status()["peers"][0]["address"] == address


def test_history_is_set_live_durably_and_for_the_whole_volume(pair: Pair):
    oslo, lima, _ = pair
    for typed, shown in ("0", "0"), ("1h30m", "90m"), ("36 hours", "36h"):
        assert sitectl("set", lima.state, "history", typed) == ""
        assert sitectl("get", lima.state, "history") == f"{shown}\n"
    lima.kill()
    lima.start()
    lima.sync()
    assert 'history = "36h"\n' in sitectl("get", oslo.state)


def test_a_token_is_durable_read_as_pasted_and_good_for_one_node(cluster: Cluster, site: Site):
    printed = sitectl("invite", site.state)
    assert re.fullmatch(r"\S+\n", printed)
    site.kill()
    site.start()
    lima = cluster.site("lima")
    pasted = f"  {printed[:30]}\r\n{printed[30:]}\n"
    done = run("sitectl", "join", lima.state, "-", "--site", "lima", stdin=pasted)
    assert (done.returncode, done.stderr) == (0, "")

    pune = cluster.root / "pune"
    refused("sitectl", "join", pune, printed, "--site", "pune", cause="used")
    assert not pune.exists()
    assert [peer["name"] for peer in site.status()["peers"]] == ["lima"]
    assert printed.strip() not in site.log()


def test_mangled_and_expired_tokens(cluster: Cluster, site: Site):
    token = site.invite()
    expiring = site.invite("--expires", "100ms")
    time.sleep(1.1)
    typo = token[:20] + next(c for c in token[21:] if c != token[20]) + token[21:]
    for given, cause in [
        (token[:-5], "token"),
        (typo, "token"),
        ("", "token"),
        ("\x1b[2J", "token"),
        (expiring, "expired"),
    ]:
        refused("sitectl", "join", cluster.root / "lima", given, "--site", "lima", cause=cause)
        assert not (cluster.root / "lima").exists()
    assert site.status()["peers"] == []


def test_an_unreachable_sponsor_leaves_nothing_behind(cluster: Cluster, site: Site):
    token = site.invite()
    site.stop()
    join = ["join", cluster.root / "new/lima", token, "--site", "lima"]
    refused("sitectl", *join, cause=f"{site.address} is unreachable")
    assert not (cluster.root / "new").exists()
    site.start()
    sitectl(*join)


def test_a_strangers_key_is_refused(cluster: Cluster, stopped: Site):
    # To oslo's earlier self, lima is a stranger that knows its address, its key and the volume's.
    earlier = shutil.copytree(stopped.state, cluster.root / "earlier")
    stopped.start()
    lima = cluster.join("lima", stopped)
    converge(stopped, lima)
    stopped.stop()
    lima.restart()
    oslo = cluster.site("earlier oslo", state=earlier)
    oslo.start()

    (oslo / "for members").write_text("text")
    (lima / "from a stranger").write_text("text")
    refused("sitectl", "sync", lima.state, "--timeout", 3, cause="waiting for oslo (away since")
    assert oslo.status()["peers"] == []
    assert not (oslo / "from a stranger").exists()
    assert not (lima / "for members").exists()


def test_a_second_node_of_a_site_gets_a_name_of_its_own(cluster: Cluster, site: Site):
    said = sitectl("join", cluster.root / "second", site.invite(), "--site", "oslo")
    (peer,) = site.status()["peers"]
    assert peer["site"] == "oslo" != peer["name"]
    assert f"as {peer['name']}." in said


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "unmount"])
def test_stopping_flushes_unmounts_and_exits_0(site: Site, how: str):
    (site / "file").write_text("precious")
    if how == "unmount":
        subprocess.run(["fusermount3", "-u", site.mount], check=True)
    else:
        site.process.send_signal(signal.Signals[how])
    assert site.wait() == 0
    assert not is_mounted(site.mount)
    assert not (site.state / "control.sock").exists()
    assert_unharmed(site)


def test_a_flush_that_fails_is_reported(site: Site):
    subprocess.run(["prlimit", f"--pid={site.process.pid}", "--fsize=8192"], check=True)
    with suppress(OSError):  # The write is refused if the file's creation has already failed.
        (site / "file").write_bytes(os.urandom(100_000))
    for name, *rest in ["sync"], ["invite"], ["set", "history", "0"]:
        done = run("sitectl", name, site.state, *rest)
        assert (done.returncode, done.stdout) == (1, "")
        assert "too large" in done.stderr
    assert "not being saved" in sitectl("status", site.state)
    wait_until(lambda: "not being saved" in site.log(), "the log to tell")
    site.process.terminate()
    assert site.wait() == 1
    assert "could not be saved" in site.log()


def test_progress_shows_at_a_terminal_only(pair: Pair):
    pair.link.cut()
    (pair.oslo / "file").touch()
    waiting = "sync", pair.oslo.state, "--timeout", 1
    refused("sitectl", *waiting, cause="timed out waiting for lima")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        subprocess.run(command("sitectl", *waiting), stderr=stderr, check=False)
        assert b"Waiting for lima (" in terminal.read(4096)


def connect(site: Site) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(site.state / "control.sock"))
    return client


def reply_on(client: socket.socket) -> dict:
    with client.makefile("rb") as lines:
        return json.loads(lines.readline())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"\xff\xfe\0", "malformed"),
        (b"[" * 30_000 + b"]" * 30_000, "malformed"),
        (b'{"version": 999, "command": "status"}', "version"),
        (b'{"version": 1, "command": "explode"}', "explode"),
        (b'{"version": 1, "command": "set", "key": 5}', "malformed"),
        (b'{"version": 1, "command": "sync", "timeout_ms": 18446744073709551615}', "duration"),
        (b" " * 70_000, "over 64 KiB"),
    ],
    ids=["bytes", "nested", "version", "command", "type", "range", "size"],
)
def test_a_bad_control_request_gets_an_error(site: Site, line: bytes, cause: str):
    with connect(site) as client:
        client.sendall(line + b"\n")
        assert cause in reply_on(client)["error"]
    site.sync()


def test_idle_control_clients_are_limited_and_hold_nothing_up(site: Site):
    with ExitStack() as idle:
        for _ in range(64):
            idle.enter_context(connect(site))
        refused("sitectl", "status", site.state, cause="already serving 64")
        (site / "file").write_text("text")
    wait_until(lambda: run("sitectl", "status", site.state).returncode == 0, "a free place")
