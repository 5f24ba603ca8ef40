"""`./dev gpu-status` and the hash of the CUDA sources, in a copy of the files that they read."""

import subprocess
import sys

import pytest
from gpu_checkout import copy_checkout, sources_hash, status
from program import ROOT


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path)


def write_record(checkout, **changes):
    passed = {"card": "a card", "correctness": "passed", "sanitizers": "passed"}
    lines = {"sources": sources_hash(checkout), **passed, **changes}
    text = "".join(f"{key}: {value}\n" for key, value in lines.items())
    (checkout / "bench/gpu-record.txt").write_text(text)


def test_a_pass_counts_until_a_source_of_the_kernels_changes(checkout):
    code, text = status(checkout)
    assert code == 1 and "has not run on hardware" in text
    write_record(checkout)
    with (checkout / "trainer/backend/cpu/cpu.cpp").open("a") as unrelated:
        unrelated.write("\n")
    assert status(checkout) == (0, "gpu: the CUDA back end passed on a card\n")
    with (checkout / "trainer/family/family.hpp").open("a") as source:
        source.write("\n")
    code, text = status(checkout)
    assert code == 1 and "have changed" in text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"correctness": "failed"}, "correctness is failed"),
        ({"sanitizers": "incomplete"}, "sanitizers is incomplete"),
        ({"card": "stand-in, compute capability 9.0"}, "not of a real card"),
    ],
)
def test_status_says_what_a_record_lacks(checkout, change, reason):
    write_record(checkout, **change)
    code, text = status(checkout)
    assert code == 1 and reason in text


def test_the_hash_covers_every_file_that_the_compiler_reads():
    sources = [
        str(path.relative_to(ROOT))
        for pattern in ("*.cpp", "*.cu")
        for path in (ROOT / "trainer/backend/cuda").rglob(pattern)
    ]
    # With -MG and no system folders, the preprocessor lists others' headers without reading them.
    preprocess = ["g++", "-std=c++20", "-x", "c++", "-M", "-MG", "-nostdinc", "-I.", *sources]
    rules = subprocess.check_output(preprocess, cwd=ROOT, text=True)
    compiled = {name for name in rules.split() if (ROOT / name).is_file()}
    assert "trainer/family/family.hpp" in compiled

    listing = (
        "from pathlib import Path; from bench.gpu_check.sources import cuda_sources;"
        "print(*cuda_sources(Path()))"
    )
    hashed = subprocess.check_output([sys.executable, "-c", listing], cwd=ROOT, text=True).split()
    assert compiled | {"cmake/Cuda.cmake", "trainer/query/event_rows.cpp"} <= set(hashed)
