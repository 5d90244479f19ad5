"""The Debian package, and what `cmake --install` leaves."""

import gzip
import os
import re
import socket
import subprocess
from pathlib import Path

import harness
import pytest
from harness import BIN, REPOSITORY, Cluster, converge, is_mounted, sitectl
from needs import require_programs


def output_of(*command: str | Path, **options) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def package() -> Path:
    require_programs("dpkg-shlibdeps", "file")
    build = BIN.parent
    output_of(REPOSITORY / "scripts/package", env=os.environ | {"PATCHFS_BUILD_DIR": str(build)})
    version = sitectl("--version").split()[1]
    return build / f"patchfs_{version}_{output_of('dpkg', '--print-architecture').strip()}.deb"


@pytest.fixture(scope="module")
def usr(package: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("unpacked")
    output_of("dpkg-deb", "--extract", package, root)
    return root / "usr"


def commands() -> list[str]:
    return re.findall(r"^  ([a-z]+) {2,}[A-Z]", sitectl("--help"), re.MULTILINE)


def test_two_sites_run_from_the_unpacked_package(cluster: Cluster, usr: Path, monkeypatch):
    monkeypatch.setattr(harness, "BIN", usr / "bin")
    oslo, lima, _ = cluster.pair()
    assert Path(f"/proc/{lima.pid}/exe").resolve() == (usr / "bin/patchfsd").resolve()
    (oslo / "here").write_text("one")
    (lima / "there").write_text("two")
    converge(oslo, lima)
    assert sorted(os.listdir(oslo.mount)) == ["here", "there"]


def test_it_depends_on_what_its_programs_need(package: Path):
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    names = {each.split()[0] for each in depends.split(",")}
    assert names >= {"fuse3", "libfuse3-3", "liblmdb0", "libzmq5", "libcurl4", "libsodium23"}
    assert not [name for name in names if name.endswith("-dev")]


def test_the_man_page_has_every_command_and_option(usr: Path):
    pages = {path.name: gzip.decompress(path.read_bytes()) for path in usr.glob("share/man/man1/*")}
    assert sorted(pages) == ["patchfs-sim.1.gz", "patchfsd.1.gz", "sitectl.1.gz"]
    page = pages["sitectl.1.gz"].decode().replace("\\-", "-")
    assert len(commands()) > 20
    for name in commands():
        assert f"\\fB{name}\\fP" in page
        assert "Example:" in (text := sitectl(name, "--help"))
        assert [option for option in re.findall(r"--[a-z-]+", text) if option not in page] == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sitectl re", ["rejoin", "remove", "restore"]),
        ("sitectl status DIR --", ["--help", "--json", "--watch"]),
        ("sitectl set DIR max", ["max-absence", "max-stored"]),
        ("sitectl snapshot DIR c", ["create"]),
        ("patchfsd --v", ["--version"]),
    ],
)
def test_bash_completes(usr: Path, line: str, words: list[str]):
    script = """source "$0/share/bash-completion/completions/$1"; PATH=$0/bin:$PATH
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _patchfs_complete "$1" "${!#}"
        echo "${COMPREPLY[@]}" """
    assert sorted(output_of("bash", "-c", script, usr, *line.split()).split()) == words


def test_cmake_installs_a_service_that_systemd_accepts(usr: Path, tmp_path: Path):
    require_programs("systemd-analyze")
    unit = "lib/systemd/system/patchfs@.service"
    assert "ExecStart=/usr/bin/patchfsd " in (usr / unit).read_text()
    output_of("cmake", "--install", BIN.parent, "--prefix", tmp_path)
    verify = ["systemd-analyze", "verify", "--man=no", tmp_path / unit.replace("@", "@work")]
    assert output_of(*verify, stderr=subprocess.STDOUT) == ""
    assert output_of(tmp_path / "bin/patchfsd", "--version").startswith("patchfsd ")


def test_a_service_is_ready_only_once_mounted_and_logs_for_the_journal(
    cluster: Cluster, monkeypatch
):
    oslo = cluster.site("oslo")
    sitectl("init", oslo.state, "--site", "oslo")
    log = oslo.log_path.stat()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(cluster.root / "notify"))
        manager.settimeout(harness.PATIENCE_SECONDS)
        monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())
        monkeypatch.setenv("JOURNAL_STREAM", f"{log.st_dev}:{log.st_ino}")
        oslo.launch()
        assert manager.recv(100) == b"READY=1"
        assert is_mounted(oslo.mount)
        (oslo / "secret-name").write_text("secret-content")
        sitectl("snapshot", oslo.state, "create", "secret-snapshot")
        oslo.stop()
        assert manager.recv(100) == b"STOPPING=1"
    assert re.fullmatch(r"<6>node oslo is running: .*\n<6>stopping\n", oslo.log())
