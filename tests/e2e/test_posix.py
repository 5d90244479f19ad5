"""POSIX calls, each checked where it is made and then at the other site."""

import ctypes
import errno
import fcntl
import os
import random
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import KIB, MIB, Pair, snapshot
from needs import NOBODY, SOMEBODY, as_user, call, fails_with, require_root

AT_FDCWD = -100
NOREPLACE, EXCHANGE, WHITEOUT = 1, 2, 4
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE = 1, 2, 8, 16


def noise(length: int) -> bytes:
    return random.Random(length).randbytes(length)


def permissions(path: Path) -> int:
    return stat.S_IMODE(path.lstat().st_mode)


def renameat2(old: Path, new: Path, flags: int) -> None:
    call("renameat2", AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags)


def fallocate(fd: int, mode: int, offset: int, length: int) -> None:
    call("fallocate", fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length))


@pytest.mark.parametrize("length", [0, 1, 4096, 65537, 5 * MIB + 3])
def test_a_file_holds_its_bytes(here: Path, length: int) -> None:
    (here / "f").write_bytes(noise(length))
    assert (here / "f").read_bytes() == noise(length)


def test_a_write_changes_only_its_range(here: Path) -> None:
    expected = bytearray(noise(2 * MIB))
    (here / "f").write_bytes(expected)
    with open(here / "f", "r+b", buffering=0) as file:
        for offset in (0, 4095, MIB, 2 * MIB - 2):
            os.pwrite(file.fileno(), b"mark", offset)
            expected[offset : offset + 4] = b"mark"
    assert (here / "f").read_bytes() == expected


def test_truncate_cuts_and_extends_with_zeros(here: Path) -> None:
    (here / "f").write_bytes(b"abcdef")
    os.truncate(here / "f", 2)
    os.truncate(here / "f", 5)
    assert (here / "f").read_bytes() == b"ab\0\0\0"


@pytest.mark.parametrize("content", [b"", b"old"])
def test_o_trunc_empties_and_sets_the_time(here: Path, content: bytes) -> None:
    (here / "f").write_bytes(content)
    os.utime(here / "f", (1, 1))
    os.close(os.open(here / "f", os.O_WRONLY | os.O_TRUNC))
    assert (here / "f").read_bytes() == b""
    assert (here / "f").stat().st_mtime > 1


def test_o_excl_refuses_an_existing_name(here: Path) -> None:
    (here / "f").touch(exist_ok=False)
    with fails_with(errno.EEXIST):
        (here / "f").touch(exist_ok=False)


def test_directories_count_their_links_and_go_only_when_empty(here: Path) -> None:
    (here / "d/e").mkdir(parents=True)
    (here / "d/g").mkdir()
    assert (here / "d").stat().st_nlink == 4
    with fails_with(errno.ENOTEMPTY):
        (here / "d").rmdir()
    (here / "d/e").rmdir()
    assert os.listdir(here / "d") == ["g"]
    assert (here / "d").stat().st_nlink == 3


def test_symlinks_keep_any_target(here: Path) -> None:
    for index, target in enumerate([b"../nowhere", b"\xff\n", b"x" * 4095]):
        link = bytes(here / str(index))
        os.symlink(target, link)
        assert os.readlink(link) == target
        assert os.lstat(link).st_size == len(target)


def test_hard_links_are_one_file(here: Path) -> None:
    (here / "f").write_text("one")
    os.link(here / "f", here / "g")
    os.link(here / "f", here / "h")
    (here / "g").write_text("two")
    assert (here / "f").read_text() == "two"
    assert (here / "f").samefile(here / "h")
    (here / "f").unlink()
    assert (here / "g").stat().st_nlink == 2


def test_rename_replaces_and_keeps_the_inode_number(here: Path) -> None:
    (here / "d").mkdir()
    (here / "d/f").write_text("new")
    (here / "g").write_text("old")
    number = (here / "d/f").stat().st_ino
    (here / "d").rename(here / "e")
    with open(here / "g") as replaced:
        (here / "e/f").rename(here / "g")
        assert replaced.read() == "old"
    assert (here / "g").read_text() == "new"
    assert (here / "g").stat().st_ino == number


def test_renameat2_flags(here: Path) -> None:
    (here / "f").write_text("file")
    (here / "p/d").mkdir(parents=True)
    (here / "p/d/inner").touch()
    with fails_with(errno.EEXIST):
        renameat2(here / "f", here / "p/d", NOREPLACE)
    renameat2(here / "f", here / "g", NOREPLACE)
    renameat2(here / "g", here / "p/d", EXCHANGE)
    assert (here / "p/d").read_text() == "file"
    assert os.listdir(here / "g") == ["inner"]
    assert (here / "p").stat().st_nlink == 2
    with fails_with(errno.EINVAL):
        renameat2(here / "p/d", here / "h", WHITEOUT)


def test_names_are_bytes(here: Path) -> None:
    names = {b"\xff\xfe", b"two\nlines", b"n" * 255, b" ", "é".encode(), b"A", b"a"}
    for name in names:
        (here / os.fsdecode(name)).write_bytes(name)
    assert set(os.listdir(bytes(here))) == names
    for action in (Path.touch, Path.mkdir, Path.lstat):
        with fails_with(errno.ENAMETOOLONG):
            action(here / ("n" * 256))


@pytest.mark.parametrize("time_ns", [-(10**18) + 1, -1, 0, 2**31 * 10**9 + 7, 2**33 * 10**9 + 1])
def test_times_are_exact(here: Path, time_ns: int) -> None:
    (here / "f").write_text("written just before")
    os.utime(here / "f", ns=(time_ns - 1, time_ns))
    found = (here / "f").stat()
    assert (found.st_atime_ns, found.st_mtime_ns) == (time_ns - 1, time_ns)


def test_special_files(here: Path) -> None:
    require_root()
    os.mkfifo(here / "fifo")
    with open(here / "fifo", "r+b", buffering=0) as pipe:
        pipe.write(b"through")
        assert pipe.read(7) == b"through"
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(str(here / "socket"))
        server.listen()
        client.connect(str(here / "socket"))
    assert (here / "socket").is_socket()
    os.mknod(here / "block", stat.S_IFBLK | 0o600, os.makedev(4000, 1_000_000))
    assert (here / "block").stat().st_rdev == os.makedev(4000, 1_000_000)
    os.mknod(here / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    with fails_with(errno.EACCES):
        (here / "null").read_bytes()


def test_the_mount_is_nosuid_and_nodev_and_reports_space(here: Path) -> None:
    found = os.statvfs(here)
    assert found.f_flag & os.ST_NOSUID and found.f_flag & os.ST_NODEV
    assert found.f_namemax == 255
    assert 0 < found.f_bavail <= found.f_blocks


def test_permissions_hold_for_other_users(here: Path) -> None:
    with as_user(NOBODY):
        (here / "private").write_text("mine")
        (here / "private").chmod(0o600)
        (here / "public").write_text("ours")
        (here / "public").chmod(0o644)
    assert (here / "private").stat()[4:6] == (NOBODY, NOBODY)
    with as_user(SOMEBODY):
        assert (here / "public").read_text() == "ours"
        with fails_with(errno.EACCES):
            (here / "private").read_text()
        with fails_with(errno.EACCES):
            (here / "public").write_text("theirs")
        with fails_with(errno.EPERM):
            (here / "private").chmod(0o644)


def test_a_sticky_directory_protects_names(here: Path) -> None:
    here.chmod(0o1777)
    with as_user(NOBODY):
        (here / "f").touch()
    with as_user(SOMEBODY), fails_with(errno.EPERM):
        (here / "f").unlink()


def test_a_setgid_directory_passes_on_its_group(here: Path) -> None:
    require_root()
    os.chown(here, 0, SOMEBODY)
    here.chmod(0o2777)
    with as_user(NOBODY):
        (here / "f").touch()
        (here / "d").mkdir()
    assert (here / "f").stat().st_gid == (here / "d").stat().st_gid == SOMEBODY
    assert permissions(here / "d") & stat.S_ISGID
    assert not permissions(here / "f") & stat.S_ISGID


CHANGES = {
    "write": (os.O_RDWR, lambda fd: os.write(fd, b"x")),
    "append": (os.O_RDWR | os.O_APPEND, lambda fd: os.write(fd, b"x")),
    "o_trunc": (os.O_RDWR | os.O_TRUNC, lambda fd: None),
    "ftruncate": (os.O_RDWR, lambda fd: os.ftruncate(fd, 1)),
    "fallocate": (os.O_RDWR, lambda fd: os.posix_fallocate(fd, 0, 100)),
    "copy": (os.O_RDWR, lambda fd: os.copy_file_range(fd, fd, 1, 0, 2)),
}


@pytest.mark.parametrize("how", CHANGES)
def test_a_change_clears_setuid_unless_root_makes_it(here: Path, how: str) -> None:
    flags, change = CHANGES[how]
    for user, expected in ((0, "6777"), (NOBODY, "777")):
        path = here / str(user)
        path.write_text("program")
        path.chmod(0o6777)
        with as_user(user):
            fd = os.open(path, flags)
            change(fd)
            os.close(fd)
        # It asks for the mode alone, which the kernel may have kept.
        assert subprocess.check_output(["stat", "-c%a", path], text=True).strip() == expected


def test_the_kernel_drops_setuid_from_an_appended_file_that_is_still_open(here: Path) -> None:
    require_root()
    (here / "f").write_text("program")
    (here / "f").chmod(0o6777)
    with open(here / "f"):
        with as_user(NOBODY), open(here / "f", "a") as file:
            file.write("more")
        (here / "f").stat()
        assert subprocess.check_output(["stat", "--cached=always", "-c%a", here / "f"]) == b"777\n"


def test_chown_clears_setuid_but_not_on_a_directory(here: Path) -> None:
    require_root()
    (here / "f").touch()
    (here / "d").mkdir()
    for path in (here / "f", here / "d"):
        path.chmod(0o6755)
        os.chown(path, NOBODY, SOMEBODY)
        assert path.stat()[4:6] == (NOBODY, SOMEBODY)
    assert (permissions(here / "f"), permissions(here / "d")) == (0o755, 0o6755)


@pytest.mark.parametrize("mode", ["r+", "a"])
def test_a_write_clears_file_capabilities(here: Path, mode: str) -> None:
    require_root()
    (here / "f").write_text("program")
    os.setxattr(here / "f", "security.capability", bytes.fromhex("0000000200200000") + bytes(12))
    with open(here / "f", mode) as file:
        file.write("x")
    assert os.listxattr(here / "f") == []


def test_xattrs(here: Path) -> None:
    path = here / "f"
    path.touch()
    values = {"user.empty": b"", "user.large": noise(64 * KIB), "user." + "n" * 250: b"\0"}
    for name, value in values.items():
        os.setxattr(path, name, value, os.XATTR_CREATE)
    os.setxattr(here, "user.on_directory", b"yes")
    with fails_with(errno.EEXIST):
        os.setxattr(path, "user.empty", b"", os.XATTR_CREATE)
    with fails_with(errno.ENODATA):
        os.setxattr(path, "user.absent", b"", os.XATTR_REPLACE)
    os.setxattr(path, "user.brief", b"x")
    os.removexattr(path, "user.brief")
    with fails_with(errno.ENODATA):
        os.removexattr(path, "user.brief")
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == values


def test_trusted_xattrs_are_for_root(here: Path) -> None:
    require_root()
    os.setxattr(here, "trusted.note", b"x")
    assert os.listxattr(here) == ["trusted.note"]
    with as_user(NOBODY):
        assert os.listxattr(here) == []


def test_acls_are_refused(here: Path) -> None:
    minimal = bytes.fromhex("02000000 01000700ffffffff 04000700ffffffff 20000700ffffffff")
    for name in ("system.posix_acl_access", "system.posix_acl_default"):
        with fails_with(errno.EOPNOTSUPP):
            os.setxattr(here, name, minimal)


def test_holes(here: Path) -> None:
    with open(here / "f", "w+b", buffering=0) as file:
        fd = file.fileno()
        os.pwrite(fd, noise(MIB), 8 * MIB)
        os.ftruncate(fd, 16 * MIB)
        assert os.fstat(fd).st_blocks * 512 == MIB
        assert os.lseek(fd, 0, os.SEEK_HOLE) == 0
        assert os.lseek(fd, 0, os.SEEK_DATA) == 8 * MIB
        assert os.lseek(fd, 8 * MIB, os.SEEK_HOLE) == 9 * MIB
        with fails_with(errno.ENXIO):
            os.lseek(fd, 9 * MIB, os.SEEK_DATA)
        with fails_with(errno.ENXIO):
            os.lseek(fd, 16 * MIB, os.SEEK_HOLE)
        os.pwrite(fd, b"far", 2**50)
        assert os.pread(fd, 9, 2**50 - 1) == b"\0far"
        os.ftruncate(fd, 16 * MIB)


def test_fallocate(here: Path) -> None:
    with open(here / "f", "w+b", buffering=0) as file:
        fd = file.fileno()
        file.write(b"abcdefgh")
        fallocate(fd, 0, 0, 10)
        fallocate(fd, KEEP_SIZE, 0, 100)
        fallocate(fd, PUNCH_HOLE | KEEP_SIZE, 1, 2)
        fallocate(fd, PUNCH_HOLE | KEEP_SIZE, 9, 100)
        assert os.pread(fd, 100, 0) == b"a\0\0defgh\0\0"
        fallocate(fd, ZERO_RANGE, 6, 6)
        with fails_with(errno.ENOSPC):
            fallocate(fd, 0, 0, 2**58)
        with fails_with(errno.EOPNOTSUPP):
            fallocate(fd, COLLAPSE_RANGE, 0, 4096)
        assert os.pread(fd, 100, 0) == b"a\0\0def" + bytes(6)


def test_copy_file_range_moves_no_bytes(sites: Pair, here: Path) -> None:
    content = noise(8 * MIB)
    (here / "f").write_bytes(content)
    sites.oslo.sync()
    before = sites.link.relayed_bytes()
    with open(here / "f", "rb") as source, open(here / "g", "wb") as target:
        source.seek(1001)
        while os.copy_file_range(source.fileno(), target.fileno(), 2**30):
            pass
    sites.oslo.sync()
    assert sites.link.relayed_bytes() - before < 64 * KIB
    with open(here / "f", "r+b") as source:
        source.write(bytes(MIB))
    assert (here / "g").read_bytes() == content[1001:]


def test_an_unlinked_file_lives_while_it_is_open(sites: Pair, here: Path) -> None:
    with open(here / "f", "w+b", buffering=0) as file:
        fd = file.fileno()
        file.write(noise(MIB))
        (here / "f").unlink()
        assert os.listdir(here) == []
        sites.oslo.sync()
        sites.oslo.wait_until_drained()
        file.write(b"later")
        os.fchmod(fd, 0o600)
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(fd, 2 * MIB, 0) == noise(MIB) + b"later"
        assert (os.fstat(fd).st_nlink, stat.S_IMODE(os.fstat(fd).st_mode)) == (0, 0o600)
    assert os.listdir(here) == []


def test_a_listing_is_right_while_the_directory_changes(here: Path) -> None:
    for n in range(1000):
        (here / f"stays-{n}").touch()
        (here / f"goes-{n}").touch()
    seen = []
    with os.scandir(here) as entries:
        for n, entry in enumerate(entries):
            seen.append(entry.name)
            if n < 1000:
                (here / f"goes-{n}").unlink()
                (here / f"comes-{n}").touch()
    assert len(seen) == len(set(seen))
    assert {f"stays-{n}" for n in range(1000)} <= set(seen)
    assert len(os.listdir(here)) == 2000


def test_a_listing_gives_types_and_inode_numbers(here: Path) -> None:
    (here / "d").mkdir()
    (here / "l").symlink_to("d")
    found = {entry.name: (entry.inode(), entry.is_symlink()) for entry in os.scandir(here)}
    assert found == {name: ((here / name).lstat().st_ino, name == "l") for name in "dl"}
    assert subprocess.check_output(["ls", "-f", here / "d"]).split() == [b".", b".."]


def test_locks_work_within_a_site(here: Path) -> None:
    with open(here / "f", "w") as first, open(here / "f", "w") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        with fails_with(errno.EAGAIN):
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_all_of_it_survives_a_restart(sites: Pair, here: Path) -> None:
    (here / "f").write_text("kept")
    before = snapshot(sites.oslo.mount)
    sites.oslo.restart()
    assert snapshot(sites.oslo.mount) == before
