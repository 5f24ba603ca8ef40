"""Times whole processes on each device, and judges which one `--device auto` chose."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.gpu_check import workloads
from bench.gpu_check.answers import device_of, require_close, require_device
from bench.gpu_check.context import Context
from bench.gpu_check.process import Failure, Finished, NotRun
from bench.gpu_check.workloads import Arguments

AUTO_TARGET = "auto"
DEVICES = ("cpu", "cuda", "auto")
ANSWER_TOLERANCE = 1e-5
# Repeats of one command differ by about this much.
NOISE_SHARE = 0.2
NOISE_SECONDS = 0.05
CHOICE = re.compile(r"device: (cpu|cuda), since")
SLOWER = "the slower"
NOT_SLOWER = "no slower"


@dataclass(frozen=True)
class Workload:
    name: str
    limit_seconds: int
    prepare: Callable[[Context], Arguments]


def fit(*arguments: object) -> Arguments:
    return ["fit", *arguments, "-o", "model.json"]


def dense(context: Context) -> Arguments:
    data = workloads.synthetic(context.sized(8_000_000, 100), context.sized(200, 3))
    return fit(data, "--family", "binomial", "--alpha", 1e-6)


def wide(context: Context) -> Arguments:
    """Hessians of 2,000 features: enough arithmetic for each byte that a GPU should win."""
    data = workloads.synthetic(context.sized(300_000, 100), context.sized(2000, 8))
    return fit(data, "--family", "binomial", "--alpha", 1e-6, "--solver", "newton")


def sparse(context: Context) -> Arguments:
    rows, columns = context.sized(1_500_000, 100), context.sized(50_000, 20)
    data = workloads.sparse(context.scratch, rows, columns, context.sized(50, 3))
    return fit(*data, "--alpha", 1e-4)


def categorical(context: Context) -> Arguments:
    rows, levels = context.sized(16_000_000, 100), context.sized(200, 3)
    return fit(*workloads.categorical(context.scratch, rows, levels), "--alpha", 1e-6)


def spikes(context: Context) -> Arguments:
    data = workloads.spikes(context.scratch, context.sized(100, 2), context.sized(400, 2))
    return fit(*data, "--bin", "2ms", "--history", "50ms", "--alpha", 1e-4)


def search(context: Context) -> Arguments:
    data = workloads.synthetic(context.sized(1_000_000, 100), context.sized(100, 3))
    grid = ["--grid", f"alpha=1e-6..1:log:{context.sized(20, 2)}", "--folds", context.sized(5, 2)]
    return ["tune", data, "--family", "poisson", *grid, "-o", "model.json"]


def predict(context: Context) -> Arguments:
    columns = context.sized(200, 3)
    sample = workloads.synthetic(context.sized(20_000, 100), columns)
    run_on(context, fit(sample, "--family", "poisson"), "cpu")
    return ["predict", "model.json", workloads.synthetic(context.sized(16_000_000, 100), columns)]


WORKLOADS = (
    Workload("dense", 15, dense),
    Workload("wide dense", 25, wide),
    Workload("sparse", 15, sparse),
    Workload("categorical", 15, categorical),
    Workload("spikes", 20, spikes),
    Workload("search", 20, search),
    Workload("predict", 12, predict),
)


def run_on(context: Context, command: Arguments, device: str) -> Finished:
    try:
        return context.glmfeed(*command, "--device", device, "--json").require_success()
    except Failure as failure:
        if device == "cpu":
            raise NotRun(f"the CPU gave no answer to compare with: {failure}") from failure
        raise Failure(f"--device {device}: {failure}") from failure


def answer(report: dict[str, Any]) -> list[float]:
    """The scores of a search or of a prediction, or the objective of a fit."""
    if "trials" in report:
        return [trial["score"] for trial in report["trials"]]
    return list(report["mean_deviance"]) if "mean_deviance" in report else [report["objective"]]


def run_on_each_device(context: Context, command: Arguments) -> dict[str, Finished]:
    runs: dict[str, Finished] = {}
    for device in DEVICES:
        runs[device] = run_on(context, command, device)
        report, expected = runs[device].report(), answer(runs["cpu"].report())
        require_close(f"the answer of {device}", answer(report), expected, ANSWER_TOLERANCE)
        if device != "auto" and "device" in report:
            require_device(report, device)
    return runs


def chosen_device(run: Finished) -> str | None:
    """The report of `predict` names no device, but its log does."""
    if "device" in (report := run.report()):
        return device_of(report)
    logged = CHOICE.search(run.output)
    return logged[1] if logged else None


def judge_choice(chosen: str | None, seconds: dict[str, float]) -> str:
    if chosen is None:
        return "auto did not say what it chose"
    other = "cuda" if chosen == "cpu" else "cpu"
    is_slower = seconds[chosen] > (1 + NOISE_SHARE) * seconds[other] + NOISE_SECONDS
    return f"auto chose {chosen}, {SLOWER if is_slower else NOT_SLOWER}"


def step_name(workload: Workload) -> str:
    return f"timing of {workload.name}"


def judge_auto(outcomes: dict[str, str]) -> str:
    """The target is that `auto` takes the slower device for none of the workloads."""
    texts = {workload.name: outcomes[step_name(workload)] for workload in WORKLOADS}
    if slower := [name for name, text in texts.items() if text.endswith(SLOWER)]:
        return f"missed: it chose the slower device for {', '.join(slower)}"
    if unjudged := [name for name, text in texts.items() if not text.endswith(NOT_SLOWER)]:
        return f"not measured: no timing of {', '.join(unjudged)}"
    return f"met: it chose the slower device for none of {len(texts)} workloads"


def time_devices(workload: Workload, context: Context) -> str:
    """Takes the better of two turns, or one turn if a second might not end in time."""
    try:
        command = workload.prepare(context)
    except OSError as error:
        raise NotRun(f"its data cannot be written: {error}") from error
    turns = [run_on_each_device(context, command)]
    if context.deadline - time.monotonic() > 2 * sum(run.seconds for run in turns[0].values()):
        turns.append(run_on_each_device(context, command))
    seconds = {device: min(turn[device].seconds for turn in turns) for device in DEVICES}
    times = ", ".join(f"{device} {seconds[device]:.2f} s" for device in DEVICES)
    choice = judge_choice(chosen_device(turns[0]["auto"]), seconds)
    return f"{times}, best of {len(turns)}; {choice}"
