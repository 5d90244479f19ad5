"""Servers that keep their segments in a real SeaweedFS."""

import errno
import itertools
import os
import random
import re
import shutil
import ssl
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import contents, small_disk, write_safely
from harness import MIB, Cluster, Site, converge, failure_of, sitectl, wait_until
from needs import fails_with, require, require_programs
from stores import CREDENTIALS, KEY_ID, SECRET, Store, proxy, running_store

CACHE_BYTES = 16 * MIB


@pytest.fixture(scope="module")
def store(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    require(shutil.which("weed"), "needs SeaweedFS, which scripts/install-servers installs")
    require_programs("curl")
    with running_store(tmp_path_factory.mktemp("store") / "weed") as running:
        yield running


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("no_proxy", "*")


def attach(site: Site, url: str) -> str:
    """Returns the prefix. Only sitectl has the credentials, and passes them on."""
    prefix = f"p{random.SystemRandom().getrandbits(32)}"
    with pytest.MonkeyPatch.context() as environment:
        for name, value in CREDENTIALS.items():
            environment.setenv(name, value)
        sitectl("set", site.state, "cache-size", CACHE_BYTES)
        sitectl("set", site.state, "object-store", f"{url}/{prefix}/")
    return prefix


def fill(site: Site, count: int, name: str = "f") -> dict[str, bytes]:
    files = {f"{name}{number}": random.randbytes(MIB) for number in range(count)}
    for path, data in files.items():
        write_safely(site / path, data)
    return files


def wait_until_uploaded(site: Site) -> None:
    def is_uploaded() -> bool:
        local = {path.name for path in (site.state / "segments").iterdir() if path.is_file()}
        return local <= {path.name for path in (site.state / "segments/objects").glob("*")}

    wait_until(is_uploaded, f"{site.name} to upload all")
    wait_until(lambda: site.segment_bytes() < CACHE_BYTES + MIB // 10, "the cache to shrink")


def problem(site: Site) -> str:
    return site.status()["object_store"]["problem"]


def test_a_server_outgrows_its_cache_and_serves_a_newcomer(cluster: Cluster, store: Store):
    oslo = cluster.found("oslo")
    files = fill(oslo, 30, "before")
    prefix = attach(oslo, store.url)
    files |= fill(oslo, 30)
    for number in range(300):
        (oslo / f"small{number}").write_bytes(data := f"plain text {number} ".encode() * 100)
        files[f"small{number}"] = data
    oslo.sync()
    wait_until_uploaded(oslo)
    oslo.kill()
    oslo.start()
    assert contents(oslo.mount) == files
    wait_until(lambda: oslo.segment_bytes() < CACHE_BYTES + MIB, "the cache to be in bounds")

    lima = cluster.join("lima", oslo)
    laptop = cluster.join("laptop", oslo, cache="16M")
    assert (laptop / "f3").read_bytes() == files["f3"]
    oslo.sync()
    sitectl("verify", oslo.state)
    said = sitectl("status", oslo.state) + sitectl("get", oslo.state) + oslo.log()
    assert "object store: up" in said and SECRET not in said and KEY_ID not in said
    assert "a cache cannot" in failure_of("set", laptop.state, "object-store", store.url)
    oslo.stop()
    assert contents(lima.mount) == files
    for key in store.segments(prefix):
        stored = store.request("GET", f"/{key}")
        assert stored.startswith(b"PatchSeg") and b"plain text" not in stored


def test_a_store_is_tested_before_it_is_accepted(site: Site, store: Store, tmp_path):
    def refusal(url: str = store.url) -> str:
        said = failure_of("set", site.state, "object-store", url)
        assert "wrong-secret" not in said
        return said

    assert "no credentials" in refusal()
    file = tmp_path / "credentials"
    file.write_text(f"[default]\naws_access_key_id={KEY_ID}\naws_secret_access_key=wrong-secret\n")
    assert "chmod 600" in refusal()
    file.chmod(0o600)
    assert "403" in refusal()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"wrong-secret", SECRET.encode()))
    with proxy(store, lambda *_: (200, b"<html>")) as url:
        assert "object-store: " in refusal(url)
    assert "cannot reach" in refusal(url)
    assert sitectl("get", site.state, "object-store") == "\n"

    site.stop()
    sitectl("set", site.state, "object-store", f"{store.url}/first")
    assert (site.state / "credentials").stat().st_mode & 0o777 == 0o600
    file.unlink()
    site.start()
    fill(site, 1)
    wait_until_uploaded(site)
    assert "lacks the file data" in refusal(f"{store.url}/second")


def test_tls_is_verified(site: Site, store: Store, tmp_path, monkeypatch):
    require_programs("openssl")
    pem = tmp_path / "store.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with proxy(store, lambda _method, _path, forward: forward(), tls) as url:
        with pytest.raises(AssertionError, match="certificate"):
            attach(site, url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(pem))
        site.restart()
        attach(site, url)


def test_a_full_keyless_server_makes_room_in_a_store(cluster: Cluster, store: Store):
    with small_disk(cluster, 96 * MIB) as disk:
        oslo = cluster.found("oslo")
        host = cluster.join("host", oslo, keyless=True, state=disk.state)
        fill(oslo, 120)
        wait_until(lambda: host.status()["full"], "the host to be full")
        prefix = attach(host, store.url)
        oslo.sync()
        wait_until_uploaded(host)
        assert sum(store.segments(prefix).values()) >= 120 * MIB
        sitectl("verify", host.state)


def test_writers_wait_for_a_store_that_is_up_and_fill_the_disk_while_it_is_down(
    cluster: Cluster, store: Store
):
    is_up = True

    def meddle(_method, _path, forward):
        return forward() if is_up else (503, b"")

    with small_disk(cluster, 96 * MIB) as disk, proxy(store, meddle) as url:
        oslo = cluster.found("oslo", state=disk.state)
        attach(oslo, url)
        (oslo / "large").write_bytes(large := random.randbytes(150 * MIB))
        wait_until_uploaded(oslo)
        is_up = False
        wait_until(lambda: problem(oslo), "the outage to show")
        assert "writes go on until this disk is full" in sitectl("status", oslo.state)
        fill(oslo, 10, "accepted")
        with fails_with(errno.ENOSPC):
            fill(oslo, 96)
        is_up = True
        wait_until(lambda: not oslo.status()["full"], "room to come back")
        oslo.restart()
        assert (oslo / "large").read_bytes() == large


def test_work_goes_on_while_the_store_is_killed_and_restarted(cluster: Cluster, store: Store):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo)
    attach(oslo, store.url)
    files = fill(oslo, 40, "old")
    wait_until_uploaded(oslo)
    oslo.sync()
    oslo.restart()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(fill, oslo, 100)
        wait_until((oslo / "f30").exists, "the writer to be under way")
        store.kill()
        try:
            assert {name: (oslo / name).read_bytes() for name in files} == files
            assert "cannot reach" in wait_until(lambda: problem(oslo), "the outage to show")
            files |= writing.result()
        finally:
            store.start()
    wait_until_uploaded(oslo)
    converge(oslo, lima)
    lima.stop()
    oslo.restart()
    assert contents(oslo.mount) == files
    assert problem(oslo) == ""


def test_throttling_is_outlasted_and_orphans_and_dead_data_are_deleted(site: Site, store: Store):
    count = itertools.count()

    def meddle(method, _path, forward):
        turn = next(count) % 4
        if turn == 0 and method == "PUT":
            forward()  # The object lands, and the answer is lost.
        return (503, b"<Error><Code>SlowDown</Code></Error>") if turn == 0 else forward()

    sitectl("set", site.state, "history", "0")
    with proxy(store, meddle) as url:
        prefix = attach(site, url)
        files = fill(site, 40)
        wait_until_uploaded(site)
        site.kill()
        # More than a page of what a crash leaves: objects that nothing names.
        branch = next(iter(store.segments(prefix))).rpartition("/")[0]
        store.put_empty(f"/{branch}/00000000000000ff-[1000-2009]")
        assert store.request("PUT", f"/{prefix}/another-server", b"x") is not None
    sitectl("set", site.state, "object-store", f"{store.url}/{prefix}")
    site.start()
    for name in list(files)[::4] + list(files)[1::4] + list(files)[2::4]:
        (site / name).unlink()
        del files[name]

    def is_clean() -> bool:
        sizes = store.segments(prefix)
        return len(sizes) < 30 and sum(sizes.values()) < 21 * MIB

    wait_until(is_clean, "the store to be cleaned")
    assert f"{prefix}/another-server" in store.segments(prefix)
    site.restart()
    assert contents(site.mount) == files
    sitectl("verify", site.state)


def test_verify_repairs_missing_and_damaged_objects(cluster: Cluster, store: Store):
    oslo = cluster.found("oslo")
    lima = cluster.join("lima", oslo)
    prefix = attach(oslo, store.url)
    files = fill(oslo, 40)
    oslo.sync()
    wait_until_uploaded(oslo)
    keys = sorted(store.segments(prefix))
    for missing, damaged in (keys[0], keys[1]), (keys[-1], keys[-2]):
        store.request("DELETE", f"/{missing}")
        stored = store.request("GET", f"/{damaged}")
        store.request("PUT", f"/{damaged}", stored[:5000] + b"rot" + stored[5003:])

    said = sitectl("verify", oslo.state)
    assert "2 objects missing or damaged" in said
    assert re.search(r", [1-9]\d+ damaged, 0 still missing", said)
    wait_until_uploaded(oslo)
    lima.stop()
    oslo.restart()
    assert contents(oslo.mount) == files
    assert " 0 damaged" in sitectl("verify", oslo.state)


def test_verify_does_not_mend_an_object_from_a_damaged_copy(site: Site, store: Store):
    prefix = attach(site, store.url)
    files = fill(site, 4)
    wait_until_uploaded(site)
    objects = store.segments(prefix)
    with (site.state / "segments/0000000000000001").open("r+b") as copy:
        copy.seek(5000)
        copy.write(b"rot in the copy")
    sitectl("verify", site.state)
    assert store.segments(prefix) == objects
    site.restart()
    assert contents(site.mount) == files


def test_a_busy_store_is_not_taken_for_a_damaged_one(site: Site, store: Store):
    is_busy = False

    def meddle(method, path, forward):
        is_refused = is_busy and method == "GET" and re.search(r"/0{8}\w{8}-", path)
        return (503, b"<Error><Code>SlowDown</Code></Error>") if is_refused else forward()

    with proxy(store, meddle) as url:
        attach(site, url)
        files = fill(site, 30)
        wait_until_uploaded(site)
        site.restart()
        is_busy = True
        with ThreadPoolExecutor() as pool:
            reading = pool.submit((site / "f0").read_bytes)
            wait_until(lambda: "SlowDown" in problem(site), "the refusal to be told")
            assert site.status()["missing_chunks"] == 0
            is_busy = False
            reading.exception()  # It may have run out of patience.
        site.restart()
        assert contents(site.mount) == files


@pytest.mark.parametrize("copy_of", ["the files", "the disk"])
def test_a_clone_deletes_nothing_that_its_original_needs(
    cluster: Cluster, store: Store, copy_of: str
):
    oslo = cluster.found("oslo")
    sitectl("set", oslo.state, "history", "0")
    prefix = attach(oslo, store.url)
    files = fill(oslo, 24)
    wait_until_uploaded(oslo)
    oslo.stop()
    clone = cluster.site("clone")
    shutil.copytree(oslo.state, clone.state)
    if copy_of == "the disk":
        disguise(clone.state / "segments/objects")
        oslo.start()
        files |= fill(oslo, 4, "later")
        wait_until_uploaded(oslo)
    needed = store.segments(prefix)

    sitectl("set", clone.state, "listen", "none")
    clone.start()
    for path in clone.mount.iterdir():
        path.unlink()
    # Once the clone has deleted an object of its own, it has had its chance with the others.
    fill(clone, 1, "own")
    wait_until(lambda: store.segments(prefix).keys() - needed.keys(), "the clone to upload")
    (clone / "own0").unlink()
    wait_until(lambda: store.segments(prefix).keys() <= needed.keys(), "the clone to delete")
    assert store.segments(prefix) == needed
    clone.stop()
    if oslo.process:
        oslo.stop()
    oslo.start()
    assert contents(oslo.mount) == files


def disguise(objects) -> None:
    """Makes the tenure of a copied directory name that directory, as in a copy of the disk."""
    place = subprocess.check_output(["stat", "--format=%i %.9W", objects], text=True)
    inode, seconds, nanoseconds = map(int, re.split("[ .]", place))
    lines = (objects / "tenure").read_text().split("\n")
    lines[2] = f"{inode}-{seconds}.{nanoseconds}"
    (objects / "tenure").write_text("\n".join(lines))


def test_a_rejoin_brings_in_unsent_work_from_the_store(cluster: Cluster, store: Store):
    oslo, lima, link = cluster.pair()
    attach(lima, store.url)
    link.cut()
    files = fill(lima, 24)
    wait_until_uploaded(lima)
    lima.stop()
    sitectl("remove", oslo.state, "lima", "--force")
    link.heal()
    sitectl("rejoin", lima.state, oslo.invite())
    assert contents(oslo.mount) == files
    lima.start()
    assert lima.status()["role"] == "server"
    wait_until_uploaded(lima)
    assert contents(lima.mount) == files


def test_an_object_whose_pointer_is_lost_is_found_again(site: Site, store: Store):
    attach(site, store.url)
    files = fill(site, 30)
    wait_until_uploaded(site)
    site.stop()
    pointer = min((site.state / "segments/objects").iterdir())
    assert not (site.state / "segments" / pointer.name).exists()
    pointer.unlink()
    site.start()
    wait_until(pointer.exists, "the pointer to be made anew")
    assert contents(site.mount) == files


def test_a_full_store_is_freed_by_deleting_files(site: Site, store: Store):
    is_full = False
    refusal = b"<Error><Code>QuotaExceeded</Code></Error>"

    def meddle(method, path, forward):
        is_refused = is_full and method == "PUT" and not path.endswith("/tenure")
        return (403, refusal) if is_refused else forward()

    with proxy(store, meddle) as url:
        sitectl("set", site.state, "history", "0")
        prefix = attach(site, url)
        files = fill(site, 10)
        wait_until_uploaded(site)
        is_full = True
        fill(site, 4, "refused")
        wait_until(lambda: "QuotaExceeded" in problem(site), "the refusal to be told")
        for name in files:
            (site / name).unlink()
        wait_until(lambda: not store.segments(prefix), "the objects to be deleted")


def test_a_bucket_that_lacks_the_data_is_not_written_to(site: Site, store: Store):
    prefix = attach(site, store.url)
    fill(site, 4)
    wait_until_uploaded(site)
    site.stop()
    settings = site.state / "settings.toml"
    settings.write_text(settings.read_text().replace(prefix, f"other-{prefix}"))
    site.start()
    fill(site, 4, "new")
    wait_until(lambda: "lacks the file data" in problem(site), "the mistake to be told")
    assert not store.segments(f"other-{prefix}")
