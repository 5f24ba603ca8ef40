# shellcheck shell=bash
# The bundle that goes to a machine with a GPU, and the record that comes back. Sourced by ./dev.

gpu_bundle=build/gpu-bundle
gpu_record=bench/gpu-record.txt

cuda_sources_hash() {
  find trainer/backend/cuda trainer/glm/{*_math.inc,event_rows.*,query.hpp} cmake/Cuda.cmake -type f -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -d ' ' -f 1
}

make_gpu_bundle() {
  compile build all
  [[ -f build/libglmfeed_cuda.so ]] || fail "there is no CUDA module; it needs nvcc 12 or later"
  local programs=(glmfeed glmfeed_tests gpu_rates libglmfeed_cuda.so) size
  rm -rf $gpu_bundle
  mkdir -p $gpu_bundle/{lib,bench}
  cp "${programs[@]/#/build/}" $gpu_bundle
  strip --strip-unneeded "${programs[@]/#/$gpu_bundle/}"
  # The C and C++ runtimes and CUDA's libraries are the other machine's own.
  ldd "${programs[@]/#/build/}" | awk '$2 == "=>" { print $1, $3 }' | sort -u |
    grep -vE '^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cublas.*|cusparse|nvJitLink)\.so' |
    while read -r name path; do cp -L "$path" "$gpu_bundle/lib/$name"; done
  cp bench/*.py $gpu_bundle/bench
  cp scripts/gpu_check.sh $gpu_bundle/gpu-check
  cuda_sources_hash >$gpu_bundle/sources
  size=$(du -sm $gpu_bundle | cut -f 1)
  ((size < 50)) || fail "$gpu_bundle has $size MiB, and must stay under 50"
  echo "dev: $gpu_bundle has $size MiB; on a machine with a GPU, run its gpu-check" >&2
}

# A current bundle with no build beside it was made elsewhere, and is used as it is.
gpu_check() {
  if [[ -f build/build.ninja || $(cat $gpu_bundle/sources 2>/dev/null) != "$(cuda_sources_hash)" ]]; then
    make_gpu_bundle
  fi
  $gpu_bundle/gpu-check $gpu_record
}

gpu_status() {
  local problem=
  if [[ ! -f $gpu_record ]]; then
    problem="it has not run on hardware"
  elif ! grep -qx "sources: $(cuda_sources_hash)" $gpu_record; then
    problem="its sources have changed since $gpu_record was written"
  elif ! grep -qx "verdict: passed" $gpu_record; then
    problem="$gpu_record records no pass"
  fi
  if [[ -n $problem ]]; then
    echo "gpu: the CUDA back end is unchecked: $problem; run ./dev gpu-check on a GPU"
    return 1
  fi
  echo "gpu: the CUDA back end passed on $(sed -n 's/^card: //p' $gpu_record)"
}
