"""Runs benchmarks on real daemons and mounts. Each checks its own results."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import backlog
import branch
import healing
import peers
import sharing
import size
import undo
from harness import Cluster

import store
import tree

BENCHMARKS = {
    "peers": peers.run,
    "--quick": partial(peers.run, quick=True),
    "tree": tree.run,
    "healing": healing.run,
    "backlog": backlog.run,
    "size": size.run,
    "sharing": sharing.run,
    "branch": branch.run,
    "undo": undo.run,
    "store": store.run,
}

names = sys.argv[1:] or ["peers"]
if unknown := [name for name in names if name not in BENCHMARKS]:
    print(f"bench: {unknown[0]} is none of {', '.join(BENCHMARKS)}", file=sys.stderr)
    sys.exit(2)
for name in names:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="patchfs-bench-") as root:
        cluster = Cluster(Path(root))
        try:
            BENCHMARKS[name](cluster)
        finally:
            cluster.close()
