#!/usr/bin/env bash
# Tests and measures the CUDA back end on this machine's GPU, and writes a record of it.
# Usage: gpu-check [RECORD]. It runs from the bundle that ./dev gpu-bundle makes, and needs only
# the CUDA toolkit, and PyTorch for one race. The time limits add up to under 8 minutes.
set -euo pipefail
bundle=$(dirname "$(realpath "$0")")
record=$(realpath "${1:-gpu-record.txt}")
rows=${GPU_CHECK_ROWS:-4000000}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The bundle's libraries are for its own programs, and must not reach Python.
toolkit=$(dirname "$(dirname "$(realpath "$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)")")")
own=(env "LD_LIBRARY_PATH=$bundle/lib:$toolkit/lib64:$toolkit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
glmfeed=("${own[@]}" "$bundle/glmfeed")
conformance=("$bundle/glmfeed_tests" '[conformance]')
export GLMFEED_TEST_GPU=1
verdict=passed

note() { echo "$1: $2" | tee -a results; }

# judge NAME STATUS notes how a step ended, and shows the log of one that failed.
judge() {
  if (($2 == 0)); then
    note "$1" passed
  else
    tail -n 40 log >&2
    note "$1" "failed with status $2"
    verdict=failed
  fi
}

# Three producer processes must give the CPU's objective, and the same bits with and without caches.
fits_agree() {
  local fit=(timeout 6 "${glmfeed[@]}" fit "$@" --producers 3 --transport tcp --quiet)
  "${fit[@]}" --device cpu -o cpu.json &&
    "${fit[@]}" --device cuda -o cached.json &&
    "${fit[@]}" --device cuda --cache 0 -o streamed.json &&
    cmp <(grep '^  "coef"' cached.json) <(grep '^  "coef"' streamed.json) &&
    awk '$1 == "\"objective\":" { value[n++] = $2 + 0 }
      END { exit !(n == 2 && (value[0] / value[1] - 1) ^ 2 < 4e-16) }' cpu.json cached.json
}

check_fits() {
  awk -v rows=$((rows / 200)) 'BEGIN { srand(1); for (i = 0; i < rows; ++i) {
    line = rand() < 0.4; for (j = int(rand() * 400); j < 8000; j += 1 + int(rand() * 800))
    line = line " " j ":" rand(); print line } }' >data.svm
  awk -v rows=$((rows / 200)) 'BEGIN { srand(2); print "time,unit"
    for (i = 0; i < rows; ++i) print rand() * rows / 100 "," int(rand() * 6) }' >spikes.csv
  fits_agree "synthetic:rows=$((rows / 20)),cols=100" --family poisson &&
    fits_agree data.svm --family binomial --alpha 1e-2 --batch-rows 3000 &&
    fits_agree spikes.csv --spikes --bin 2ms --history 20ms --alpha 1e-4
}

check_sanitizer() {
  local tool status
  for tool in memcheck racecheck; do
    if ! command -v compute-sanitizer >/dev/null; then
      note "compute-sanitizer $tool" "unavailable: it is not installed"
      continue
    fi
    status=0
    timeout 50 "${own[@]}" compute-sanitizer --tool $tool --error-exitcode 9 \
      --kernel-name kns=glmfeed "${conformance[@]}" >log 2>&1 || status=$?
    if grep -qiE 'device not supported|failed to initialize' log; then
      note "compute-sanitizer $tool" "unavailable: this machine refuses it"
    else
      judge "compute-sanitizer $tool" $status
    fi
  done
}

# measure NAME SECONDS COMMAND... notes the lines that the command prints. A missed target is
# recorded, and is no failure.
measure() {
  local name=$1 status=0
  shift
  timeout "$@" 2>log | tee -a results || status=$?
  judge "$name" $status
}

status=0
timeout 20 "${glmfeed[@]}" doctor >log 2>&1 || status=$?
card=$(sed -n 's/^cuda  *//p' log)
if [[ -z $card || $card == "not available"* ]]; then
  echo "gpu-check: there is no GPU to check: ${card:-$(cat log)}" >&2
  exit 1
fi
note sources "$(cat "$bundle/sources")"
note date "$(date -u +%F)"
note card "$card"
judge doctor $status

status=0
timeout 50 "${own[@]}" "${conformance[@]}" >log 2>&1 || status=$?
judge conformance $status
status=0
check_fits >log 2>&1 || status=$?
judge "multi-process fits" $status
check_sanitizer
measure rates 40 "${own[@]}" "$bundle/gpu_rates" "$rows"
if timeout 30 python3 -c 'import torch, scipy' 2>/dev/null; then
  PYTHONPATH=$bundle measure race 180 python3 -m bench.gpu_fit "$rows" "$work" "${glmfeed[@]}"
else
  note race "unavailable: python3 lacks PyTorch or SciPy"
fi

if [[ $card == stand-in* && $verdict == passed ]]; then verdict="trial without a GPU"; fi
note verdict "$verdict"
cp results "$record"
[[ $verdict != failed ]]
