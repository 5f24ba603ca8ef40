"""Tables with many levels: beside their peers, and on other seeds, orders and sizes."""

import math
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from bench.coded_tables import CLICKS, PANEL_HARD, CodedTable
from bench.common import FOLDER, GAP, fastest_run, fit, measure, print_table, run_peer_process, warm

PEER_ANSWER = FOLDER / "peer-answer.npz"


def run_glmfeed(table: CodedTable, turns: int) -> tuple[float, list[object]]:
    """The best time, and the cells of its row: that time and the passes, the gap, the memory."""
    table.ensure()
    warm(table.path)
    run = fastest_run(measure("fit", *table.flags, "--tol", GAP) for _ in range(turns))
    objective, floor = table.objective_and_floor(run.model)
    if not (gap := objective / floor - 1) <= GAP:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap:.1e} on {table.name}")
    return run.seconds, [run.time_and_passes, f"{abs(gap):.0e}", f"{run.peak_mib:,.0f}"]


def run_peer(
    table: CodedTable,
    name: str,
    setting: str,
    tolerances: Iterable[float],
    floor: float,
    limit: float,
) -> tuple[float, float]:
    """The time at the loosest tolerance that reaches the gap, and that tolerance."""
    for tolerance in tolerances:
        job = [sys.executable, "-m", "bench.peers.levels", name, table.path, PEER_ANSWER, setting]
        try:
            seconds = run_peer_process([*job, tolerance], limit)["seconds"]
        except subprocess.TimeoutExpired:
            break
        answer = dict(np.load(PEER_ANSWER))
        objective = (
            answer["objective"] if name == "pyfixest" else table.objective_and_floor(answer)[0]
        )
        print(
            f"{name} {setting} {tolerance}: {seconds:.1f} s, gap {objective / floor - 1:.1e}",
            flush=True,
        )
        if objective / floor - 1 <= GAP:
            return min(seconds, run_peer_process([*job, tolerance])["seconds"]), tolerance
    return math.inf, math.nan


def race_peers() -> None:
    liblinear = f"LIBLINEAR {version('liblinear-official')}"
    peers_by_table: dict[CodedTable, list[tuple[str, str, str, tuple[float, ...]]]] = {
        CLICKS: [
            (f"{liblinear}, dual, `-e`", "liblinear", "-s 7 -B 1", (8, 5, 3, 2, 1)),
            (f"{liblinear}, Newton, `-e`", "liblinear", "-s 0 -B 1 -R", (1e-4, 1e-5, 1e-6)),
        ],
        PANEL_HARD: [
            (f"pyfixest {version('pyfixest')}, `within`,", "pyfixest", "within", (1e-2, 1e-4, 1e-6))
        ],
    }
    rows = []
    for table, peers in peers_by_table.items():
        seconds, cells = run_glmfeed(table, turns=5)
        floor = table.objective_and_floor(fit(*table.flags, "--tol", 1e-10))[1]
        best, peer = 100.0, ""
        for title, name, setting, tolerances in peers:
            taken, tolerance = run_peer(table, name, setting, tolerances, floor, 1.1 * best)
            if taken < best:
                best, peer = taken, f"{taken:.2f} s, {title} {tolerance:g}"
        if not peer:
            raise RuntimeError(f"no peer reached the gap on {table.name}")
        rows.append([f"`{table.name}`", *cells, peer, f"{best / seconds:.1f}"])
    print_table("Many levels", ["Workload", "glmfeed", "Gap", "MiB", "Peer", "Times faster"], rows)


def race_variants() -> None:
    variants: dict[str, tuple[CodedTable, dict[str, Any]]] = {
        "`clicks`, another seed, sorted by target": (CLICKS, {"seed": 1, "order": "y"}),
        "`clicks`, ten times the levels": (CLICKS, {"level_factor": 10}),
        "`clicks`, ten times the rows": (CLICKS, {"rows": 10 * CLICKS.rows}),
        "`panel-hard`, another seed, sorted by target": (PANEL_HARD, {"seed": 1, "order": "y"}),
        "`panel-hard`, with firms drawn anew each year": (PANEL_HARD, {"is_ring": False}),
        "`panel-hard`, ten times the rows and levels": (PANEL_HARD, {"rows": 10 * PANEL_HARD.rows}),
    }
    rows = []
    for number, (title, (usual, changes)) in enumerate(variants.items()):
        table = replace(usual, name=f"levels-{number}", **changes)
        rows.append([title, *run_glmfeed(table, turns=1 if table.rows > usual.rows else 2)[1]])
    print_table("Other tables", ["Workload", "glmfeed", "Gap", "MiB"], rows)
