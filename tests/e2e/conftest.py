"""Fixtures for tests on real mounts. PATCHFS_BIN names the programs' folder (default build/bin)."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Cluster, Pair, Site, snapshot  # noqa: E402

# A call that hangs on a mount cannot be interrupted, so after this long its daemon is killed.
HANG_SECONDS = 900
LOG_LINES = 60

_clusters: list[Cluster] = []


@contextmanager
def _cluster() -> Iterator[Cluster]:
    # Not pytest's own folders, which other users cannot enter.
    root = Path(tempfile.mkdtemp(prefix="patchfs-test-")).resolve()
    root.chmod(0o755)
    made = Cluster(root)
    _clusters.append(made)
    try:
        yield made
    finally:
        _clusters.remove(made)
        try:
            made.close()
        finally:
            shutil.rmtree(root)


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    with _cluster() as made:
        yield made


@pytest.fixture(scope="module")
def module_cluster() -> Iterator[Cluster]:
    """For sites that the tests of one file share."""
    with _cluster() as made:
        yield made


@pytest.fixture
def site(cluster: Cluster) -> Site:
    """A mounted volume of one node."""
    return cluster.found("oslo")


@pytest.fixture
def pair(cluster: Cluster) -> Pair:
    return cluster.pair()


@pytest.fixture(scope="module")
def sites(module_cluster: Cluster) -> Pair:
    return module_cluster.pair()


@pytest.fixture
def here(sites: Pair, request: pytest.FixtureRequest) -> Iterator[Path]:
    """A directory at one site. After the test, the other site must show the very same."""
    directory = sites.oslo / request.node.name
    directory.mkdir()
    directory.chmod(0o777)
    yield directory
    sites.oslo.sync()
    assert snapshot(sites.lima / request.node.name) == snapshot(directory)
    assert sites.oslo.conflicts() == []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Iterator[None]:
    def kill_daemons() -> None:
        for made in _clusters:
            made.kill_daemons()

    watchdog = threading.Timer(HANG_SECONDS, kill_daemons)
    watchdog.daemon = True
    watchdog.start()
    yield
    watchdog.cancel()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for each in (each for made in _clusters for each in made.sites):
            tail = each.log().splitlines()[-LOG_LINES:]
            report.sections.append((f"log of {each.name}", "\n".join(tail)))
