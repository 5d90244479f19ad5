"""PatchFS and its peers, each as two sites with a shaped link between them."""

from __future__ import annotations

import json
import subprocess
import time
import urllib.request
import xml.etree.ElementTree as xml
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from harness import Cluster, Link, free_address, wait_until
from measure import HOUR, Wan, cpu_seconds, drain, mounted, running, sync


class Contender(ABC):
    """What is written below `a` comes to show below `b`. `stack` stops it all."""

    a: Path
    b: Path

    def __init__(self, root: Path, wan: Wan, stack: ExitStack) -> None:
        self.root, self.wan, self.stack = root, wan, stack
        self.links: list[Link] = []
        self.daemons: list[int] = []
        self.start()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def deliver(self, entries: int) -> None:
        """Returns once B is whole, with so many files, directories and symlinks in all."""

    def rest(self) -> None:
        """Returns once it has stopped talking about what was delivered."""
        time.sleep(1)

    def collect(self) -> None:
        """Returns once it has also let go of what was replaced or deleted."""
        self.rest()

    def link_to(self, address: str) -> str:
        self.links.append(Link(address, self.wan.delay, self.wan.rate))
        self.stack.callback(self.links[-1].close)
        return self.links[-1].address

    def wire_bytes(self) -> int:
        return sum(link.relayed_bytes() for link in self.links)

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.daemons))


class PatchFS(Contender):
    def start(self) -> None:
        cluster = Cluster(self.root)
        self.stack.callback(cluster.close)
        self.oslo, self.lima, link = cluster.pair(self.wan.delay, self.wan.rate)
        self.a, self.b, self.links = self.oslo.mount, self.lima.mount, [link]
        self.daemons = [self.oslo.pid, self.lima.pid]

    def deliver(self, entries: int) -> None:
        sync(self.oslo)

    def rest(self) -> None:
        drain(self.oslo, self.lima)

    def collect(self) -> None:
        wait_until(lambda: not self.oslo.status()["collecting"], "collection", HOUR)
        drain(self.oslo, self.lima)


class Syncthing(Contender):
    KEY = "benchmark"
    OFF = [
        *("globalAnnounceEnabled", "localAnnounceEnabled", "announceLANAddresses", "natEnabled"),
        *("relaysEnabled", "crashReportingEnabled", "startBrowser", "setLowPriority"),
    ]
    OPTIONS = {**dict.fromkeys(OFF, "false"), "urAccepted": "-1", "autoUpgradeIntervalH": "0"}
    FOLDER = {
        "copiers": "8",
        "disableFsync": "true",
        "pullerDelayS": "0",
        "pullerPauseS": "1",
        "pullerMaxPendingKiB": "131072",
        "caseSensitiveFS": "true",
    }

    def start(self) -> None:
        self.a, self.b = self.root / "a", self.root / "b"
        homes = {self.a: self.root / "a.home", self.b: self.root / "b.home"}
        self.consoles = {folder: free_address() for folder in homes}
        for home in homes.values():
            generate = ["syncthing", "generate", "--home", home, "--no-port-probing"]
            subprocess.run(generate, check=True, capture_output=True)
        configs = {folder: xml.parse(home / "config.xml") for folder, home in homes.items()}
        ids = {folder: config.find("device").get("id") for folder, config in configs.items()}
        listen = free_address()
        self.configure(configs[self.a], self.a, listen, ids[self.b], "dynamic")
        dialled = f"tcp://{self.link_to(listen)}"
        self.configure(configs[self.b], self.b, free_address(), ids[self.a], dialled)
        for folder, home in homes.items():
            folder.mkdir()
            configs[folder].write(home / "config.xml")
            # The variable keeps it from starting a second process to watch it.
            serve = ["env", "STMONITORED=1", "syncthing", "serve", "--no-upgrade"]
            process = self.stack.enter_context(running(self.root, *serve, "--home", home))
            self.daemons.append(process.pid)
            wait_until(lambda folder=folder: self.status(folder), "Syncthing")

    def configure(
        self, config: xml.ElementTree, path: Path, listen: str, peer_id: str, peer_address: str
    ) -> None:
        config.find("gui/address").text = self.consoles[path]
        config.find("gui/apikey").text = self.KEY
        for name, value in {**self.OPTIONS, "listenAddress": f"tcp://{listen}"}.items():
            config.find(f"options/{name}").text = value
        peer = xml.SubElement(config.getroot(), "device", id=peer_id, compression="always")
        xml.SubElement(peer, "address").text = peer_address
        folder = config.find("defaults/folder")
        folder.attrib.update(id="work", path=str(path), fsWatcherDelayS="0.01")
        for name, value in self.FOLDER.items():
            folder.find(name).text = value
        config.find("defaults").remove(folder)
        xml.SubElement(folder, "device", id=peer_id)
        config.getroot().append(folder)

    def status(self, folder: Path) -> dict[str, int]:
        url = f"http://{self.consoles[folder]}/rest/db/status?folder=work"
        request = urllib.request.Request(url, headers={"X-API-Key": self.KEY})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as answer:
                return json.load(answer)
        except OSError:
            return {}

    def deliver(self, entries: int) -> None:
        def is_whole() -> bool:
            time.sleep(0.5)  # Asking costs it a query.
            a, b = self.status(self.a), self.status(self.b)
            held = b["localFiles"] + b["localDirectories"] + b["localSymlinks"]
            return (
                a["state"] == b["state"] == "idle"
                and a["localBytes"] == b["localBytes"]
                and (held, b["needTotalItems"]) == (entries, 0)
            )

        wait_until(is_whole, "Syncthing to deliver", HOUR)


class SeaweedFS(Contender):
    """Two clusters of one server, each mounted, and `filer.sync` at B."""

    def start(self) -> None:
        self.a, self.b = self.root / "a", self.root / "b"
        far = [self.link_to(address) for address in self.serve(self.a)]
        filers = ["-a", self.filer(*far), "-a.filerProxy", "-b", self.filer(*self.serve(self.b))]
        self.run("filer.sync", *filers, "-b.filerProxy")

    @staticmethod
    def filer(http: str, grpc: str) -> str:
        return f"{http}.{grpc.rpartition(':')[2]}"

    def run(self, *arguments: str) -> None:
        process = self.stack.enter_context(running(self.root, "weed", *arguments))
        self.daemons.append(process.pid)

    def serve(self, mount: Path) -> list[str]:
        data = mount.with_suffix(".data")
        data.mkdir()
        addresses = {
            f"{role}.port{kind}": free_address()
            for role in ("master", "volume", "filer")
            for kind in ("", ".grpc")
        }
        ports = [f"-{name}={address.rpartition(':')[2]}" for name, address in addresses.items()]
        self.run(
            *("server", "-ip=127.0.0.1", "-master.telemetry=false", f"-dir={data}", *ports),
            *("-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=64"),
            *("-volume.preStopSeconds=0", "-filer", f"-filer.localSocket={data}/filer.sock"),
        )
        filer = [addresses["filer.port"], addresses["filer.port.grpc"]]
        options = [f"-filer={self.filer(*filer)}", f"-dir={mount}", f"-cacheDir={data}"]
        options.append(f"-localSocket={data}/mount.sock")
        process = self.stack.enter_context(mounted(mount, "weed", "mount", *options))
        self.daemons.append(process.pid)
        return filer

    def deliver(self, entries: int) -> None:
        def is_whole() -> bool:
            time.sleep(0.5)
            return sum(1 for _ in self.b.rglob("*")) == entries

        wait_until(is_whole, "SeaweedFS to deliver", HOUR)
