"""What some tests need of the machine, and the ordinary users that they act as."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

NOBODY = 65534
SOMEBODY = 54321

_libc = ctypes.CDLL(None, use_errno=True)


def require(condition: object, otherwise: str) -> None:
    """Skips the test, saying why. In CI nothing is skipped, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(otherwise)


def require_root() -> None:
    require(os.geteuid() == 0, "needs root")


def require_programs(*names: str) -> None:
    for name in names:
        require(shutil.which(name), f"{name} is not installed")


@contextmanager
def as_user(number: int) -> Iterator[None]:
    """With this user and group id, and without root's capabilities."""
    require_root()
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(number)
    os.seteuid(number)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def call(function: str, *arguments: object) -> None:
    """For the system calls that Python lacks."""
    if getattr(_libc, function)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def fails_with(code: int) -> Iterator[None]:
    with pytest.raises(OSError) as raised:
        yield
    assert raised.value.errno == code, raised.value
