"""Runs the benchmarks that are named, on real daemons and mounts. Each checks its own results."""

import argparse
import tempfile
from pathlib import Path

import backlog
import branch
import healing
import sharing
import size
from harness import Cluster

import tree

BENCHMARKS = {
    "tree": tree,
    "healing": healing,
    "backlog": backlog,
    "size": size,
    "sharing": sharing,
    "branch": branch,
}

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("names", nargs="+", choices=BENCHMARKS)
for name in parser.parse_args().names:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="patchfs-bench-") as root:
        cluster = Cluster(Path(root))
        try:
            BENCHMARKS[name].run(cluster)
        finally:
            cluster.close()
