"""Settings, metrics and the commands that keep watching."""

import json
import os
import pty
import random
import select
import shutil
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from faults import fsync
from harness import (
    MIB,
    PATIENCE_SECONDS,
    REPOSITORY,
    Cluster,
    Pair,
    Site,
    command,
    converge,
    failure_of,
    free_address,
    run,
    sitectl,
    wait_until,
)
from needs import require


@contextmanager
def following(*arguments, **options) -> Iterator[subprocess.Popen]:
    options.setdefault("stdout", subprocess.PIPE)
    with subprocess.Popen(command("sitectl", *arguments), bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def next_line(process: subprocess.Popen, seconds: float = PATIENCE_SECONDS) -> bytes:
    return process.stdout.readline() if select.select([process.stdout], [], [], seconds)[0] else b""


@pytest.mark.parametrize(
    ("key", "typed", "shown"),
    [
        ("quota", "10 GiB", "10G"),
        ("quota", "500mb\r\n", "500000000"),
        ("history", " 7d ", "7d"),
        ("bandwidth", "100mbit", "100 Mbit/s"),
        ("bandwidth", "1.5 MB/s", "12 Mbit/s"),
        ("bandwidth", "off", ""),
        ("max-stored", "1t", "1T"),
        ("uid-map", "0:1000:10 10:5000:1", "0:1000:10,10:5000:1"),
        ("root-squash", "False", "off"),
    ],
)
def test_values_are_read_as_typed_and_last(site: Site, key: str, typed: str, shown: str):
    sitectl("set", site.state, key, typed)
    assert sitectl("get", site.state, key) == shown + "\n"
    site.restart()
    assert json.loads(sitectl("get", site.state, "--json"))[key] == shown


def test_a_wrong_setting_names_itself_and_changes_nothing(site: Site):
    file = site.state / "settings.toml"
    before = file.read_text(), sitectl("get", site.state)
    for key, value in [
        ("bandwith", "1M"),
        ("bandwidth", "fast"),
        ("bandwidth", "1 bit/s"),
        ("quota", "1 parsec"),
        ("history", ""),
        ("uid-map", "0:1:5,3:100:5"),
        ("gid-map", "0:4294967295:2"),
        ("root-squash", "maybe"),
        ("metrics", site.address),
        ("object-store", "http://me:hunter2@127.0.0.1/b"),
    ]:
        done = run("sitectl", "set", site.state, key, value)
        assert done.returncode != 0 and key in done.stderr and "hunter2" not in done.stderr
    assert (file.read_text(), sitectl("get", site.state)) == before


def test_set_keeps_the_rest_of_the_file_and_works_without_the_daemon(site: Site):
    site.stop()
    file = site.state / "settings.toml"
    file.write_bytes(b"\xef\xbb\xbf# Mine.\r\nroot-squash = false  # Why.\r\nmax-stored = 5000\r\n")
    sitectl("set", site.state, "root-squash", "on")
    sitectl("set", site.state, "bandwidth", "1M")
    assert file.read_bytes() == (
        b'\xef\xbb\xbf# Mine.\r\nroot-squash = "on"  # Why.\r\nmax-stored = 5000\r\n'
        b'\r\nbandwidth = "8388608 bit/s"\r\n'
    )
    assert sitectl("get", site.state, "max-stored") == "5000\n"
    assert "not running" in failure_of("set", site.state, "quota", "1G")


def test_a_node_begins_to_listen_while_it_runs(cluster: Cluster):
    oslo, lima, _ = cluster.pair()
    sitectl("set", lima.state, "listen", address := free_address())
    pune = cluster.join("pune", lima)
    (pune / "f").touch()
    converge(pune, lima, oslo)
    assert oslo.peer("lima")["address"] == address


def test_metrics_pass_promtool(cluster: Cluster):
    require(shutil.which("promtool"), "needs promtool, which scripts/install-servers installs")
    oslo = cluster.found("oslo")
    odd = cluster.join('q"\\x', oslo, cache="64M")
    sitectl("set", oslo.state, "quota", "1G")
    sitectl("set", odd.state, "metrics", at_cache := free_address())
    sitectl("set", oslo.state, "metrics", at_server := free_address())
    (oslo / "f").write_bytes(random.randbytes(MIB))
    converge(oslo, odd)

    def scrape(address: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://{address}/metrics").read().decode()

    wait_until(lambda: "patchfs_logical_bytes 1048576" in scrape(at_server), "new figures")
    wait_until(lambda: "patchfs_cache_misses_total 0" not in scrape(at_cache), "a miss")
    text = scrape(at_server)
    assert 'patchfs_peer_lag_patches{peer="q\\"\\\\\\\\x",id=' in text
    assert 'patchfs_call_duration_seconds_count{call="write"}' in text
    for each in text, scrape(at_cache):
        subprocess.run(["promtool", "check", "metrics"], input=each, text=True, check=True)

    alerts = REPOSITORY / "packaging/alerts.yml"
    subprocess.run(["promtool", "check", "rules", alerts], check=True)
    used = {word for word in alerts.read_text().replace("(", " ").split() if "patchfs_" in word}
    assert {name for name in used if name.split("[")[0] not in text} == {
        "patchfs_object_store_failing"
    }
    sitectl("set", oslo.state, "metrics", "off")
    with pytest.raises(OSError):
        scrape(at_server)


def test_watch_streams_the_changes_of_every_site(pair: Pair):
    oslo, lima, link = pair
    (oslo / "in").mkdir()
    oslo.sync()
    with following("watch", lima.state, "in", "--json") as watch:
        wait_until(lambda: (lima / "in").chmod(0o755) or next_line(watch, 0.2), "it to begin")
        link.cut()
        (oslo / "elsewhere").touch()
        (oslo / "in/a").write_text("text")
        (oslo / "in/a").rename(oslo / "in/b\n")
        (oslo / "in/b\n").unlink()
        (oslo / "in/c").write_text("oslo")
        (lima / "in/c").write_text("lima")
        fsync(oslo / "in/c")  # Or its creation could arrive alone.
        link.heal()
        events = []
        while not events or events[-1][1] != "conflict":
            event = json.loads(next_line(watch))
            if event["path"] != "in":
                events.append((event["site"], event["event"], event["path"], event.get("from")))
    assert events[:-1] == [
        ("lima", "created", "in/c", None),
        ("lima", "written", "in/c", None),
        ("oslo", "created", "in/a", None),
        ("oslo", "written", "in/a", None),
        ("oslo", "renamed", "in/b\n", "in/a"),
        ("oslo", "deleted", "in/b\n", None),
        ("oslo", "created", "in/c", None),
        ("oslo", "written", "in/c", None),
    ]
    assert (lima / events[-1][2]).read_text() == "oslo"


def test_watch_prints_names_as_text(site: Site):
    odd = site / os.fsdecode(b"\x1b[2J\n\xff")
    with following("watch", site.state) as watch:
        line = wait_until(lambda: odd.touch() or next_line(watch, 0.2), "an event")
    assert b" UTC  oslo " in line and line.endswith(b" \\x1b[2J\\n\\xff\n")


def test_status_can_be_watched(site: Site):
    with following("status", site.state, "--watch", "--json") as watch:
        assert json.loads(next_line(watch))["logical_bytes"] == 0
        (site / "f").write_text("12345")
        wait_until(lambda: json.loads(next_line(watch))["logical_bytes"] == 5, "a later status")


def test_progress_shows_only_at_a_terminal(pair: Pair):
    oslo, _, link = pair
    link.cut()
    (oslo / "f").touch()
    assert "\x1b" not in failure_of("sync", oslo.state, "--timeout", "1")
    ours, theirs = pty.openpty()
    with following("sync", oslo.state, stderr=theirs):
        assert b"  0% Waiting for lima" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_every_report_has_json(site: Site):
    (site / "f").touch()
    for words in "status", "usage", "conflicts", "locks", "verify", "get", "snapshot list", "log f":
        name, *rest = words.split()
        assert isinstance(json.loads(sitectl(name, site.state, *rest, "--json")), dict | list)
