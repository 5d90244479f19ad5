"""A real SeaweedFS on loopback, and a proxy that makes it misbehave."""

import http.client
import json
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from ssl import SSLContext
from xml.etree import ElementTree

from harness import free_address, wait_until

KEY_ID = "AKIDOFTHETESTS"
SECRET = "not/a+real=secret"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
SIGNED = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
CURL = ["curl", "--silent", "--fail", "--noproxy", "*", *SIGNED]
CURL += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
BUCKET = "segments"


class Store:
    """With one bucket, open to CREDENTIALS alone."""

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir()
        self.addresses = {
            f"{role}.port{kind}": free_address()
            for role in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.address = self.addresses["s3.port"]
        self.url = f"http://{self.address}/{BUCKET}"
        self.process: subprocess.Popen[bytes] | None = None
        user = {"accessKey": KEY_ID, "secretKey": SECRET}
        identity = {"name": "test", "credentials": [user], "actions": ["Admin"]}
        (root / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self) -> None:
        ports = [f"-{name}={each.rpartition(':')[2]}" for name, each in self.addresses.items()]
        arguments = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports]
        arguments += ["-master.telemetry=false", "-master.peers=none", f"-dir={self.root}"]
        arguments += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-s3.port.iceberg=0"]
        arguments += ["-s3", f"-s3.config={self.root}/s3.json", f"-s3.localSocket={self.root}/s3"]
        arguments += [f"-filer.localSocket={self.root}/filer"]
        with (self.root / "log").open("ab") as log:
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, cwd=self.root)

        def takes_objects() -> bool:
            self.request("PUT", "")
            return self.request("PUT", "/ready", bytes(5000)) is not None

        wait_until(takes_objects, "SeaweedFS")

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes | None:
        """None if it fails."""
        data = [] if body is None else ["--data-binary", "@-", "--header", "Content-Type: a/b"]
        arguments = [*CURL, "--max-time", "20", "--request", method, *data, self.url + path]
        done = subprocess.run(arguments, input=body, capture_output=True, check=False)
        return done.stdout if done.returncode == 0 else None

    def put_empty(self, pattern: str) -> None:
        """Many objects, by a pattern of curl's."""
        subprocess.run([*CURL, "--request", "PUT", self.url + pattern], check=True)

    def segments(self, prefix: str) -> dict[str, int]:
        """The keys and sizes of the objects that hold segments."""
        page = ElementTree.fromstring(self.request("GET", f"?list-type=2&prefix={prefix}") or b"")
        sizes = {
            each.findtext("{*}Key", ""): int(each.findtext("{*}Size", ""))
            for each in page.iterfind("{*}Contents")
        }
        return {key: size for key, size in sizes.items() if not key.endswith("/tenure")}


@contextmanager
def running_store(root: Path) -> Iterator[Store]:
    store = Store(root)
    try:
        store.start()
        yield store
    finally:
        store.kill()


Answer = tuple[int, bytes]
Meddler = Callable[[str, str, Callable[[], Answer]], Answer]


@contextmanager
def proxy(store: Store, meddle: Meddler, tls: SSLContext | None = None) -> Iterator[str]:
    """Gives the bucket's URL. `meddle` gets the method, the path, and a call that passes it on."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward() -> Answer:
                connection = http.client.HTTPConnection(store.address)
                connection.request(self.command, self.path, body or None, dict(self.headers))
                answer = connection.getresponse()
                return answer.status, answer.read()

            status, answer = meddle(self.command, self.path, forward)
            with suppress(ConnectionError):
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

        do_GET = do_PUT = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls is not None:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/{BUCKET}"
        finally:
            server.shutdown()
