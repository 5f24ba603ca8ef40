"""Compares what the GPU found with what the CPU found."""

from collections.abc import Sequence
from typing import Any

from bench.gpu_check.process import Failure


def require_close(
    what: str, found: Sequence[float], expected: Sequence[float], tolerance: float
) -> float:
    """The largest difference, as a share of the largest expected value."""
    if len(found) != len(expected) or None in (*found, *expected):
        raise Failure(f"{what}: values are missing")
    scale = max(map(abs, expected))
    differences = [abs(a - b) / scale for a, b in zip(found, expected, strict=True)]
    if not all(difference <= tolerance for difference in differences):
        raise Failure(f"{what}: {max(differences):.1e} from the CPU's, beyond {tolerance:.0e}")
    return max(differences)


def device_of(report: dict[str, Any]) -> str:
    """`cpu` or `cuda`, from a description such as "cuda (NVIDIA H100)"."""
    return str(report["device"]).split()[0]


def require_device(report: dict[str, Any], device: str) -> None:
    if device_of(report) != device:
        raise Failure(f"--device {device} ran on {report['device']}")
