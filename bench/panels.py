"""Absorbed effects with clustered errors, beside fixest and pyfixest."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.coded_tables import Panel
from bench.common import BUILD, Run, fastest_run, measure, print_table, run_peer_process, warm

EASY = Panel("panel-easy-counts", 2_000_000, is_ring=False, has_counts=True)
HARD = Panel("panel-hard-counts", 2_000_000, has_counts=True)
TARGETS = {"gaussian": "y", "poisson": "n"}
PEERS = {
    "fixest": [str(BUILD / "fixest/bin/Rscript"), str(Path(__file__).parent / "peers/fixest.R")],
    "pyfixest": [sys.executable, "-W", "ignore", "-m", "bench.peers.pyfixest_fit"],
}


def formula(family: str) -> str:
    return f"{TARGETS[family]} ~ x1 + x2 | worker + firm + year"


def run_glmfeed(panel: Panel, family: str, cap_mib: int = 0) -> Run:
    panel.ensure()
    warm(panel.path)
    job = [panel.path, "--formula", formula(family), "--family", family, "--cluster", "firm"]
    return measure("fit", *job, cap_bytes=cap_mib << 20)


def run_peer(name: str, panel: Panel, family: str, limit: float) -> tuple[float, Any] | None:
    """The peer's seconds and answer, or None if it is not done within the limit."""
    try:
        peer = run_peer_process([*PEERS[name], panel.path, family, formula(family)], limit)
    except subprocess.TimeoutExpired:
        return None
    return (peer["seconds"], peer) if peer["seconds"] <= limit else None


def disagreement(model: Any, peer: Any) -> float:
    """The largest relative difference among the coefficients and their errors."""
    if model["rows"] != peer["rows"]:
        raise RuntimeError(f"{peer['name']} fits {peer['rows']} rows, not {model['rows']}")
    ours = np.r_[model["coef"][0], model["std_errors"][0]]
    worst = float(np.abs(ours / np.r_[peer["coef"], peer["errors"]] - 1).max())
    if not worst <= 1e-3:
        raise RuntimeError(f"{peer['name']} differs by {worst:.1e}")
    return worst


def race_peers() -> None:
    rows = []
    for title, panel, names in (
        ("panel-easy", EASY, ["fixest"]),
        ("panel-hard", HARD, ["pyfixest", "fixest"]),
    ):
        for family in TARGETS:
            ours = fastest_run(run_glmfeed(panel, family) for _ in range(3))
            taken, peer = 600.0, None
            for name in names:
                # A peer is ended once it is the slower one. A short run is repeated.
                for _ in range(3):
                    taken, peer = (run := run_peer(name, panel, family, taken)) or (taken, peer)
                    if not run or taken > 10:
                        break
            if not peer:
                raise RuntimeError(f"no peer finished {title}")
            rows.append(
                [
                    f"`{title}`, {family.title()}",
                    f"{ours.time_and_passes}, {ours.peak_mib:,.0f} MiB",
                    f"{taken:.2f} s, {peer['kib'] / 1024:,.0f} MiB, {peer['name']}",
                    f"{disagreement(ours.model, peer):.0e}",
                    f"{taken / ours.seconds:.1f}",
                ]
            )
    print_table("Panels", ["Workload", "glmfeed", "Peer", "Difference", "Times faster"], rows)


def race_memory() -> None:
    """Ten times the rows, with 45% of fixest's peak as our whole address space."""
    wide = replace(EASY, name="panel-long-counts", rows=10 * EASY.rows)
    deep = replace(wide, name="panel-deep-counts", rows_a_worker=10 * EASY.rows_a_worker)
    rows = []
    for title, panel, family in (
        ("The same levels", deep, "gaussian"),
        ("Ten times the levels", wide, "poisson"),
    ):
        replace(panel).ensure()  # On a copy, so that the generated columns are freed.
        if not (run := run_peer("fixest", panel, family, 1200)):
            raise RuntimeError("fixest did not finish")
        taken, peer = run
        cap = int(0.45 * peer["kib"] / 1024)
        ours = run_glmfeed(panel, family, cap)
        rows.append(
            [
                f"{title}, {family.title()}",
                f"{taken:.1f} s, {peer['kib'] / 1024:,.0f} MiB",
                f"{cap:,} MiB",
                f"{ours.seconds:.1f} s, {ours.peak_mib:,.0f} MiB",
                f"{disagreement(ours.model, peer):.0e}",
            ]
        )
    print_table("A long panel", ["Panel", "fixest", "Cap", "glmfeed", "Difference"], rows)
