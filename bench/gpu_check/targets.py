"""The steps whose programs measure a speed and say whether it meets its target."""

import os
import re
import sys
from dataclasses import replace

from bench.gpu_check.context import Context
from bench.gpu_check.process import Failure, Finished, NotRun, TimedOut
from bench.gpu_check.record import parse

# The key of a program's line, and the name of that target in the record.
RATE_TARGETS = {"upload": "upload", "cached gradient": "cached gradient"}
RACE_TARGETS = {"times faster than PyTorch": "PyTorch"}
JUDGEMENT = re.compile(r"the target of \S+ is (met|missed)$")
KEPT_AFTER_FAILURE = ("costs", "device copy")  # Other lines may then be part of an error.
FULL_ROWS = 4_000_000
PYTORCH_PROBE = "import scipy, torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"


def judge_lines(context: Context, output: str, targets: dict[str, str]) -> dict[str, str]:
    """Records the targets that a program has judged, and returns the others."""
    unmeasured = dict(targets)
    for key, text in parse(output).items():
        if key in unmeasured and (judgement := JUDGEMENT.search(text)):
            context.record.targets[unmeasured.pop(key)] = f"{judgement[1]}: {text}"
    return unmeasured


def record_lines(context: Context, done: Finished, targets: dict[str, str]) -> str:
    """A missed target is recorded, and is no failure. One that the program omits is."""
    unmeasured = judge_lines(context, done.output, targets)
    for key, text in parse(done.output).items():
        if key not in targets and (done.status == 0 or key in KEPT_AFTER_FAILURE):
            context.record.measurements[key] = text
    done.require_success()
    if unmeasured:
        raise Failure(f"nothing was measured for {', '.join(unmeasured.values())}")
    return "measured"


def rates(context: Context) -> str:
    try:
        done = context.run(context.bundle / "gpu_rates", context.sized(FULL_ROWS, 1))
    except TimedOut:
        judge_lines(context, context.log.read_text(errors="replace"), RATE_TARGETS)
        raise
    return record_lines(context, done, RATE_TARGETS)


def race(context: Context) -> str:
    python = replace(context, environment=os.environ)
    probe = python.run(sys.executable, "-c", PYTORCH_PROBE)
    if probe.status != 0:
        reason = probe.output.strip().rpartition("\n")[2]
        raise NotRun(f"it needs SciPy, and PyTorch with CUDA: {reason}")
    libraries = f"LD_LIBRARY_PATH={context.environment['LD_LIBRARY_PATH']}"
    modules = os.pathsep.join(filter(None, [str(context.bundle), os.environ.get("PYTHONPATH")]))
    done = python.run(
        *(sys.executable, "-u", "-m", "bench.gpu_fit"),
        *(context.sized(FULL_ROWS, 5000), context.scratch),
        *("env", libraries, context.bundle / "glmfeed"),
        PYTHONPATH=modules,
    )
    return record_lines(context, done, RACE_TARGETS)
