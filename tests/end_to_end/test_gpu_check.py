"""`gpu-check`: whole, from a packed bundle on the stand-in, and its mishaps with fake programs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from cuda_stand_in import MACHINE, set_variables
from gpu_checkout import copy_checkout, sources_hash, status
from program import PROGRAM, ROOT, eventually, is_running

BUILD = PROGRAM.parent
TINY = ["--scale", "1e-6"]
FITS = ["real data", "dense fit", "sparse fit", "spike fit"]
COMPARED_FITS = [
    *("smooths", "absorbed effects", "search", "bootstrap", "minibatches", "sums on producers")
]
CORRECTNESS = ["doctor", "conformance", *FITS, *COMPARED_FITS, "predict", "auto", "pinning"]
WORKLOADS = ["small fit", "logistic fit", "search", "bootstrap", "spikes-fast", "cards"]
TIMINGS = [f"timing of {name}" for name in WORKLOADS]
STEPS = [*CORRECTNESS, "memcheck", "racecheck", "rates", *TIMINGS, "race"]

# Each fake program misbehaves as the variable FAULT says, and leaves its marks in MARKS.
FAKE_START = """
import os, sys, time
arguments, fault, marks = sys.argv[1:], os.environ.get("FAULT"), os.environ["MARKS"]
def to_json(value):  # Importing json would take longer than all else here.
    return repr(value).replace("'", '"').replace("True", "true").replace("False", "false")
def option(name):
    return arguments[arguments.index(name) + 1] if name in arguments else None
"""
FAKE_GLMFEED = """
if arguments[0] == "doctor":
    if fault == "slow doctor" or (fault == "cold" and not os.path.exists(f"{marks}/warm")):
        open(f"{marks}/warm", "w").close()
        time.sleep(600)
    cuda = {"available": True, "device": os.environ.get("CARD", "a card"), "checks": [{"ok": True}]}
    reason = {
        "no GPU": "the NVIDIA driver shows no GPU",
        "no module": "the CUDA module cannot be loaded",
        "lost under the sanitizer": os.environ.get("SANITIZED") and "CUDA cannot start",
    }.get(fault)
    cuda = {"available": False, "reason": reason} if reason else cuda
    print(to_json({"backends": {"cpu": {"device": "cpu"}, "cuda": cuda}}))
    sys.exit()
device = "cpu" if fault == "fallback" else (option("--device") or "auto").replace("auto", "cuda")
def answer(spoiling_fault):
    return 1.001 if (fault, device) == (spoiling_fault, "cuda") else 1
if arguments[0] == "predict":
    with open(option("-o"), "w") as means:
        print("mean", answer("wrong means"), sep="\\n", file=means)
    sys.exit()
if fault == "slow CPU" and option("--folds") and "synthetic" in arguments[1]:
    time.sleep(0 if option("--device") == "cuda" else 2)
slope = answer("wrong slope") + (1e-15 if fault == "unsteady" and option("--cache") else 0)
with open("model.json", "w") as model:
    errors, trials = [[answer("wrong errors")]], [{"fold_scores": [answer("wrong scores")]}]
    fields = {"objective": 1, "intercept": [1], "coef": [[slope]]}
    model.write(to_json(fields | {"std_errors": errors, "trials": trials}))
producers = [{}] * int(option("--producers") or 1)
objective = answer("wrong cards") if option("--cards") == "2" else 1
print(to_json({"objective": objective, "device": device, "producers": producers, "seconds": 1}))
"""
FAKE_TESTS = """
if fault == "hang" and "pinning" not in arguments[0]:
    if os.fork() == 0:
        print("a test has begun", flush=True)
        with open(f"{marks}/draft", "w") as mark:
            print(os.getpid(), file=mark)
        os.rename(f"{marks}/draft", f"{marks}/child")
    time.sleep(600)
if fault == "failing test":
    sys.exit("the sums differ")
print("No tests ran" if fault == "no tests" else "All tests passed (9 assertions in 2 test cases)")
"""
FAKE_RATES = """
print("cards:", os.environ.get("CARDS", 2))
print("costs: gpu_start_time=0.5")
print("upload: 50 GB/s; the target of 85% is met")
if fault == "broken rates":
    sys.exit("error: the card is lost")
print("shared upload: 55 GB/s; the target of 85% is met")
print("cached gradient: 900 GB/s; the target of 80% is missed")
"""
FAKE_SANITIZER = """
if fault == "refusal":
    sys.exit("========= Error: Device not supported\\n========= ERROR SUMMARY: 1 error")
command = arguments[arguments.index("doctor") - 1 :]
code = os.spawnve(os.P_WAIT, command[0], command, os.environ | {"SANITIZED": "1"})
if fault != "no summary" and option("--tool") == "memcheck":
    print("========= ERROR SUMMARY: 0 errors")
elif fault != "no summary":
    count = int(fault == "hazard")
    print(f"========= RACECHECK SUMMARY: {count} hazards displayed (0 errors, {count} warnings)")
sys.exit(code)
"""
FAKE_RACE = """
import os, glmfeed
print("glmfeed's fit:", glmfeed.origin, os.environ["LD_LIBRARY_PATH"])
print("resident fit: 17 times as fast as a peer; the target of 10 is met")
"""
# scikit-learn's estimator has the arguments that the race gives cuML's, but for one.
FAKE_CUML = """
from sklearn import linear_model
__version__ = "0"
def LogisticRegression(output_type, **settings):
    return linear_model.LogisticRegression(**settings)
"""


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{FAKE_START}{body}")
    path.chmod(0o755)


def make_fake_bundle(bundle, sources="a hash", binding_suffix=EXTENSION_SUFFIXES[0]):
    shutil.copytree(ROOT / "bench", bundle / "bench", dirs_exist_ok=True)
    shutil.copy(ROOT / "bench/gpu_check/__main__.py", bundle / "gpu-check")
    (bundle / "sources").write_text(sources)
    programs = bundle / "programs"
    write_program(programs / "glmfeed", FAKE_GLMFEED)
    write_program(programs / "glmfeed_tests", FAKE_TESTS)
    write_program(programs / "gpu_rates", FAKE_RATES)
    (package := programs / "python/glmfeed").mkdir(parents=True)
    (package / "__init__.py").write_text("origin = 'bundled'")
    (package / f"_core{binding_suffix}").touch()
    shutil.make_archive(programs, "gztar", programs)
    shutil.rmtree(programs)
    return bundle


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine with a fake compute-sanitizer, Python's packages in `site`, and no PyTorch."""
    write_program(tmp_path / "bin/compute-sanitizer", FAKE_SANITIZER)
    for folder in ("site", "scratch"):
        (tmp_path / folder).mkdir()
    (tmp_path / "site/torch.py").write_text("raise ImportError('no PyTorch here')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("MARKS", str(tmp_path))


@pytest.fixture
def start(tmp_path):
    """Starts the check of a bundle of fake programs, with the fault that it is given."""
    bundle = make_fake_bundle(tmp_path / "bundle")

    def start(fault, *options):
        command = [sys.executable, bundle / "gpu-check", "out", *TINY, *options]
        return subprocess.Popen(command, env=os.environ | {"FAULT": fault})

    return start


def read_record():
    lines = Path("out/record.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if line)


def not_passed(record, steps):
    return {step: record[step] for step in steps if not record[step].startswith("passed")}


def pack(bundle):
    script = 'source scripts/setup.sh; source scripts/gpu.sh; pack_gpu_bundle "$@"'
    command = ["bash", "-euo", "pipefail", "-c", script, "-", BUILD, bundle]
    subprocess.run(command, cwd=ROOT, check=True)
    return bundle


def names_of_costs(text):
    return sorted(re.findall(r"(\w+)=\d", text))


@pytest.mark.large
def test_the_bundle_is_small_and_checks_the_stand_in_end_to_end(glmfeed, tmp_path, monkeypatch):
    bundle = pack(tmp_path / "a bundle")
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50 * 2**20
    with tarfile.open(bundle / "programs.tar.gz") as archive:
        packed = {Path(name).name.partition(".")[0] for name in archive.getnames()}
    assert "libzmq" in packed and not packed & {"libc", "libcuda", "libnvidia-ml"}

    set_variables(monkeypatch, MACHINE)
    # A busy machine may need more than a card's time limits.
    done = subprocess.run([bundle / "gpu-check", "out", *TINY, "--seconds", "2000"])

    record = read_record()
    assert not_passed(record, STEPS).keys() == {"race"} and record["race"].startswith("not run")
    assert (record["correctness"], record["sanitizers"], done.returncode) == ("passed", "passed", 0)
    assert record["card"].startswith("stand-in") and record["sources"] == sources_hash(ROOT)
    for target in ("upload", "shared upload", "cached gradient", *WORKLOADS[2:5], "auto"):
        assert record[f"{target} target"].startswith(("met", "missed"))
    assert record["resident fit target"] == "not measured"
    assert len(os.listdir("out")) <= 7 and not os.listdir("scratch")

    # The program takes the measured costs, and its refusal of others lists all that it has.
    fit = ["fit", "synthetic:rows=50,cols=2", "-o", "model.json"]
    glmfeed.run(*fit, env=os.environ | {"GLMFEED_DEVICE_COSTS": record["costs"]})
    refusal = glmfeed.run(*fit, env=os.environ | {"GLMFEED_DEVICE_COSTS": "none"}, code=2).stderr
    assert names_of_costs(record["costs"]) == names_of_costs(refusal) != []


@pytest.mark.large
def test_the_race_imports_the_bundles_own_package_and_libraries(tmp_path):
    bundle = pack(tmp_path / "bundle")
    subprocess.run(["tar", "-xzf", "programs.tar.gz"], cwd=bundle, check=True)
    mocks = "sys.modules.update(matplotlib=None, torch=unittest.mock.MagicMock())"
    script = f"import sys, unittest.mock; {mocks}; import bench.gpu_fit, glmfeed._core"
    command = [sys.executable, "-c", f"{script}; print(open('/proc/self/maps').read())"]
    environment = os.environ | {"PYTHONPATH": str(bundle / "python")}
    mapped = subprocess.check_output(command, cwd=bundle, env=environment, text=True)
    # Only libzmq needs libsodium.
    for name in ("python/glmfeed/_core", "lib/libzmq", "lib/libsodium"):
        assert str(bundle / name) in mapped


@pytest.mark.peers
@pytest.mark.parametrize(
    ("cuml", "expected"),
    [
        (None, r"[\d.]+ times as fast as L-BFGS of PyTorch \S+; the target of 10 is (met|missed)"),
        (
            FAKE_CUML,
            r"[\d.]+ times as fast as cuML 0 with tol=\S+; the target of 10 is (met|missed)",
        ),
        ("raise OSError('broken')", "the peer failed: broken; the target of 10 is not measured"),
    ],
    ids=["PyTorch", "cuML", "broken cuML"],
)
def test_the_race_takes_cuml_if_it_is_there_and_else_pytorch(tmp_path, monkeypatch, cuml, expected):
    (tmp_path / "site/torch.py").unlink()
    if cuml:
        (tmp_path / "site/cuml.py").write_text(cuml)
        (tmp_path / "site/cupy.py").write_text("from numpy import from_dlpack")
    set_variables(monkeypatch, MACHINE)
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)
    command = [sys.executable, "-m", "bench.gpu_fit", "500", "5"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    lines = dict(line.split(": ", 1) for line in printed.splitlines())
    assert re.fullmatch(expected, lines["resident fit"])
    assert abs(float(lines["glmfeed's fit"].split()[-1])) <= 1e-6


@pytest.mark.parametrize(
    ("fault", "verdict", "steps", "reason"),
    [
        ("no module", "correctness", ["doctor", "memcheck", "racecheck"], "cannot be loaded"),
        ("failing test", "correctness", ["conformance", "pinning"], "the sums differ"),
        ("no tests", "correctness", ["conformance", "pinning"], "no test ran"),
        ("wrong slope", "correctness", ["real data", *COMPARED_FITS], "coef.*: 1.0e-03 from"),
        ("wrong errors", "correctness", ["smooths", "absorbed effects", "bootstrap"], "std_errors"),
        ("wrong means", "correctness", ["predict"], "means: 1.0e-03 from the CPU's"),
        ("wrong cards", "correctness", ["timing of cards"], "the answer of --cards 2"),
        ("unsteady", "correctness", FITS[1:], "cached and the streamed"),
        ("fallback", "correctness", [*FITS, *COMPARED_FITS, "auto", *TIMINGS], "GPU|ran on cpu"),
        ("wrong scores", "correctness", ["search"], "trials: 1.0e-03 from the CPU's"),
        ("hazard", "sanitizers", ["racecheck"], "1 hazards"),
        ("no summary", "sanitizers", ["memcheck", "racecheck"], "no summary"),
        ("lost under the sanitizer", "sanitizers", ["memcheck", "racecheck"], "cannot start"),
    ],
)
@pytest.mark.large
def test_a_fault_fails_its_steps_and_the_others_still_run(start, fault, verdict, steps, reason):
    assert start(fault).wait() == 1
    record = read_record()
    failures = not_passed(record, STEPS[:-1])
    assert list(failures) == steps and record[verdict] == "failed"
    assert all(text.startswith("failed") and re.search(reason, text) for text in failures.values())


@pytest.mark.large
def test_a_refused_sanitizer_is_no_pass(start):
    assert start("refusal").wait() == 1
    record = read_record()
    assert (record["correctness"], record["sanitizers"]) == ("passed", "incomplete")
    assert record["memcheck"].startswith("not run") and "not supported" in record["memcheck"]


@pytest.mark.large
def test_each_target_has_its_line_and_a_miss_is_no_failure(start, tmp_path, monkeypatch):
    (tmp_path / "site/torch.py").write_text("class cuda: is_available = lambda: True")
    (tmp_path / "site/sklearn.py").touch()
    (tmp_path / "bundle/bench/gpu_fit.py").write_text(FAKE_RACE)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/callers", prepend=os.pathsep)
    assert start("slow CPU").wait() == 0

    record = read_record()
    outcomes = {
        key.removesuffix(" target"): text.partition(":")[0]
        for key, text in record.items()
        if key.endswith(" target")
    }
    met = dict.fromkeys(["upload", "shared upload", "resident fit", "search"], "met")
    missed = dict.fromkeys(["cached gradient", "bootstrap", "spikes-fast", "auto"], "missed")
    assert outcomes == met | missed and "for search" in record["auto target"]
    assert record["costs"] == "gpu_start_time=0.5" and "a gain of" in record["timing of cards"]
    assert record["glmfeed's fit"] == f"bundled {os.environ['LD_LIBRARY_PATH']}"


@pytest.mark.large
def test_what_cannot_be_measured_has_a_reason_and_no_figure(start, tmp_path, monkeypatch):
    make_fake_bundle(tmp_path / "bundle", binding_suffix=".cpython-27.so")
    monkeypatch.setenv("CARDS", "1")
    assert start("broken rates").wait() == 1

    record = read_record()
    assert record["rates"].startswith("failed") and "the card is lost" in record["rates"]
    assert record["upload target"].startswith("met") and record["costs"] == "gpu_start_time=0.5"
    assert record["cached gradient target"] == record["resident fit target"] == "not measured"
    assert record["race"].startswith("not run: the bundle has no binding for Python 3.")
    assert record["timing of cards"] == "not run: there is only one card"


@pytest.mark.parametrize(
    ("ratios", "outcome"),
    [
        ([1, 1.2, 0.9, 1, 1], "met: its time over the faster device's is at most 1.2"),
        (
            [1.201, None, 1, 1, 1],
            "missed: its time over the faster device's is 1.201 for small fit",
        ),
        ([1, 1, None, 1, 1], "not measured: no timing of search"),
    ],
)
def test_auto_meets_its_target_only_on_every_workload(ratios, outcome):
    steps = {
        step: f"passed, and took {ratio} times the faster device's time" if ratio else "timed out"
        for step, ratio in zip(TIMINGS, ratios, strict=False)
    }
    script = f"from bench.gpu_check.timings import judge_auto; print(judge_auto({steps}))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.strip() == outcome


@pytest.mark.large
def test_a_step_that_hangs_is_ended_with_its_children_and_keeps_its_log(start):
    assert start("hang", "--seconds", "30").wait() == 1
    record = read_record()
    assert record["conformance"].startswith("timed out") and record["correctness"] == "incomplete"
    assert record["sanitizers"] == "passed"
    assert "a test has begun" in Path("out/correctness.log").read_text()
    assert not is_running(int(Path("child").read_text()))


@pytest.mark.large
def test_a_slow_first_doctor_is_a_cold_start(start):
    assert start("cold", "--seconds", "40").wait() == 0
    record = read_record()
    assert record["card"] == "a card" and "ran again" in record["cold start"]


@pytest.mark.large
def test_a_doctor_that_never_answers_does_not_mean_that_there_is_no_gpu(start):
    assert start("slow doctor", "--seconds", "20").wait() == 1
    record = read_record()
    assert record["card"] == "unknown" and record["doctor"].startswith("timed out")
    assert record["conformance"].startswith("passed")


def test_no_gpu_is_recorded_and_is_no_pass(start):
    assert start("no GPU").wait() == 1
    record = read_record()
    assert record["card"] == "none: the NVIDIA driver shows no GPU"
    assert {record[step] for step in STEPS} == {"not run: there is no GPU"}
    assert record["correctness"] == record["sanitizers"] == "incomplete"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_killed_check_leaves_a_true_record(start, number):
    check = start("hang")
    eventually(Path("child").exists)
    child = int(Path("child").read_text())
    check.send_signal(number)
    check.wait()
    if number == signal.SIGKILL:
        os.killpg(os.getpgid(child), signal.SIGKILL)
    else:
        assert eventually(lambda: not is_running(child)) and not os.listdir("scratch")
    record = read_record()
    assert record["doctor"].startswith("passed") and record["conformance"] == "unfinished"
    assert {record[step] for step in STEPS[2:]} == {"not run"}
    assert record["correctness"] == record["sanitizers"] == "incomplete"
    assert "a test has begun" in Path("out/correctness.log").read_text()


@pytest.mark.large
def test_dev_keeps_the_record_of_a_real_card_only(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    make_fake_bundle(checkout / "build/gpu-bundle", sources_hash(checkout))
    kept = checkout / "bench/gpu-record.txt"

    def check(**variables):
        command = [checkout / "dev", "gpu-check", "out", *TINY]
        return subprocess.run(command, env=os.environ | variables).returncode

    assert check() == 0 and kept.read_text() == Path("out/record.txt").read_text()
    assert check(CARD="stand-in") == 0
    assert check(FAULT="no GPU") == 1
    assert status(checkout) == (0, "gpu: the CUDA back end passed on a card\n")
