"""Runs nemos, and finds its best solver and tolerance for a race."""

import json
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from bench.common import GAP, NEWEST_PYTHON, run_peer_process


def run_nemos(job: str, path: object, *values: object, limit: float | None = None) -> Any:
    script = [NEWEST_PYTHON, "-W", "ignore", "-m", "bench.peers.nemos_fit"]
    return run_peer_process([*script, job, path, *map(json.dumps, values)], limit)


def fastest_fit(
    job: Sequence[Any], alpha: float, tolerances: Sequence[float], gap_of: Callable[[Any], float]
) -> tuple[float, str]:
    """The seconds and name of the faster solver, each at its loosest tolerance for the gap."""
    best = (100.0, "")
    for solver in "LBFGS", "BFGS":
        for tolerance in tolerances:
            try:
                peer = run_nemos(*job, solver, alpha, tolerance, limit=best[0])
            except subprocess.TimeoutExpired:
                break
            gap = gap_of(peer)
            print(f"{solver} {tolerance}: {peer['seconds']:.1f} s, gap {gap:.1e}", flush=True)
            if gap <= GAP:
                best = min(best, (peer["seconds"], solver))
                break
    if not best[1]:
        raise RuntimeError("nemos did not reach the gap")
    return best
