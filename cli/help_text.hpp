// The examples that end each --help.
#pragma once

#include <string_view>

namespace glmfeed::cli::help {

constexpr std::string_view program = R"(Examples:
  glmfeed demo
  glmfeed fit claims.csv --target count --family poisson -o model.json
  glmfeed fit --help

Exit codes: 0 done, 1 the run failed, 2 bad usage or input, 3 no optimum was reached.)";

constexpr std::string_view demo = R"(Examples:
  glmfeed demo)";

constexpr std::string_view doctor = R"(Examples:
  glmfeed doctor
  CUDA_VISIBLE_DEVICES=1 glmfeed doctor --json)";

constexpr std::string_view fit = R"(Examples:
  glmfeed fit claims.csv --target count --family poisson -o model.json
  glmfeed fit claims.csv.gz --target count --exposure years --exclude id --categorical zone \
    --family negative-binomial --std-errors -o model.json
  glmfeed fit 'claims/*.parquet' --target count --family poisson -o model.json
  glmfeed fit x.npy --labels y.npy --family binomial --alpha 1e-4 -o model.json
  glmfeed fit 'shards/*.svm' --family binomial --alpha 1e-6 --producers 4 -o model.json
  glmfeed fit claims/ --target count --listen tcp://127.0.0.1:5555 -o model.json
  glmfeed fit external: --family poisson --listen tcp://127.0.0.1:5555 -o model.json
  glmfeed fit claims/ --target count --producers 4 --compute producer -o model.json
  glmfeed fit a.svm --family binomial --solver sgd --validation b.svm --patience 3 -o model.json
  glmfeed fit session.nwb --spikes --bin 1ms --history 50ms --alpha 1e-5 -o model.json)";

constexpr std::string_view tune = R"(Examples:
  glmfeed tune claims.csv --target count --family poisson --l1-ratio 1 -o model.json
  glmfeed tune x.npy --labels y.npy --family binomial --metric auc --pick one-se \
    --grid alpha=1e-6..1:log:13 --grid l1-ratio=0,0.5,1 -o model.json
  glmfeed tune a.svm --family binomial --solver sgd --trials 20 --prune \
    --grid step=0.01..10:log --grid alpha=1e-7..1e-3:log -o model.json
  glmfeed tune session.nwb --spikes --bin 1ms --grid history=20ms,50ms --grid alpha=auto -o model.json
  glmfeed tune claims/ --target count --fold-by customer --shard 0/4 -o shard-0.json
  glmfeed tune --merge shard-*.json -o model.json)";

constexpr std::string_view predict = R"(Examples:
  glmfeed predict model.json new.csv -o means.csv
  glmfeed predict model.json session.nwb --intervals held_out.csv --hertz -o rates.npy)";

constexpr std::string_view export_model = R"(Examples:
  glmfeed export model.json -o coefficients.csv
  glmfeed export model.json --table effects -o effects.parquet
  glmfeed export model.json -o for_nemos.npz)";

constexpr std::string_view produce = R"(Examples:
  glmfeed produce --connect tcp://127.0.0.1:5555
  glmfeed produce --connect tcp://trainer:5555 --root /data --keys keys --stay)";

constexpr std::string_view keygen = R"(Examples:
  glmfeed keygen keys
  glmfeed keygen lab-b --trainer keys)";

constexpr std::string_view profile = R"(Examples:
  glmfeed profile x.npy --producers 2 --transport tcp --passes 3
  glmfeed profile synthetic:rows=1e6,cols=200 --listen tcp://127.0.0.1:5555 --seconds 10
  glmfeed profile images.zarr --sweep -o sweep.json
  glmfeed profile images.zarr --sweep --producers 16 --batch-rows 128 --step-time 20ms)";

constexpr std::string_view report = R"(Examples:
  glmfeed report model.json -o model.html
  glmfeed report sweep.json -o sweep.html)";

constexpr std::string_view inspect = R"(Examples:
  glmfeed inspect claims/ --target count
  glmfeed inspect claims.csv --features age,tenure -o x.npy)";

}  // namespace glmfeed::cli::help
