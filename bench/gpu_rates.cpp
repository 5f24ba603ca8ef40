// Measures the CUDA back end against the card's own limits, and the constants of `--device auto`.
// It prints lines of the record that gpu-check keeps. Usage: gpu_rates [ROWS]
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/clock.hpp"
#include "base/random_bits.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/device/device_costs.hpp"
#include "trainer/backend/device/gpu.hpp"
#include "trainer/backend/device/installed_cards.hpp"

namespace glmfeed {
namespace {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

constexpr int64_t features = 500;
constexpr int64_t row_bytes = (features + 1) * sizeof(float);
constexpr int64_t full_batch_rows = 8 * mebibyte / row_bytes;
constexpr int64_t sparse_features = 50'000;
constexpr int64_t sparse_row_values = 100;

Bytes draw_values(int64_t count, uint64_t seed) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(random_uniform(seed, i));
  return Bytes::adopt(std::move(values));
}

data::Tensor draw_features(data::Layout layout, int64_t rows, uint64_t seed) {
  if (layout == data::Layout::dense) {
    return data::Tensor::dense(data::DType::float32, rows, features,
                               draw_values(rows * features, seed));
  }
  constexpr int64_t spacing = sparse_features / sparse_row_values;
  std::vector<int32_t> indices(rows * sparse_row_values);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] =
        static_cast<int32_t>(i % sparse_row_values * spacing + random_bits(seed, i) % spacing);
  }
  std::vector<int64_t> offsets(rows + 1);
  for (int64_t row = 0; row <= rows; ++row) offsets[row] = row * sparse_row_values;
  return data::Tensor::csr(data::DType::float32, sparse_features,
                           draw_values(rows * sparse_row_values, seed),
                           Bytes::adopt(std::move(indices)), Bytes::adopt(std::move(offsets)));
}

Batches draw_batches(data::Layout layout, int64_t rows, int64_t batch_rows = full_batch_rows) {
  constexpr int64_t distinct = 128;  // More than the host's caches hold.
  batch_rows = std::clamp<int64_t>(rows, 1, batch_rows);
  Batches batches;
  for (int64_t i = 0; i == 0 || i < rows / batch_rows; ++i) {
    data::Batch batch{{i, 0, batch_rows}};
    batch.schema = {{"x",
                     data::DType::float32,
                     layout,
                     {layout == data::Layout::dense ? features : sparse_features}},
                    {"y", data::DType::float32, data::Layout::dense, {}}};
    batch.blocks =
        i >= distinct
            ? batches[i % distinct]->blocks
            : std::vector<data::Block>{{batch_rows,
                                        {draw_features(layout, batch_rows, i),
                                         data::Tensor::dense(data::DType::float32, batch_rows, 1,
                                                             draw_values(batch_rows, i))}}};
    batches.push_back(std::make_shared<data::Batch>(std::move(batch)));
  }
  return batches;
}

// In seconds for each row.
double time_pass(trainer::Evaluator& evaluator, const Batches& batches,
                 trainer::SumsWanted wanted) {
  const int64_t width = batches[0]->schema[0].columns();
  const double centre = batches[0]->schema[0].layout == data::Layout::dense ? 0.5 : 0;
  const trainer::Query query{trainer::Family::binomial,
                             trainer::Rows::all,
                             std::vector<double>(width, centre),
                             {{wanted, 0, {}, std::vector<double>(width + 1, 0.01)}}};
  const Seconds start = now();
  evaluator.begin(query);
  for (const auto& batch : batches) {
    evaluator.holds(batch->slice) ? evaluator.add_held(batch->slice) : evaluator.add(batch);
  }
  const auto rows = static_cast<double>(evaluator.finish().rows);
  return (now() - start) / rows;
}

// The best of a few passes after the first.
double best_time(const std::unique_ptr<trainer::Evaluator>& evaluator, const Batches& batches,
                 trainer::SumsWanted wanted = trainer::SumsWanted::gradient) {
  time_pass(*evaluator, batches, wanted);
  double best = INFINITY;
  for (int pass = 0; pass < 3; ++pass)
    best = std::min(best, time_pass(*evaluator, batches, wanted));
  return best;
}

void print_share(std::string_view key, double rate, double limit, std::string_view of,
                 double target) {
  fmt::print("{}: {:.1f} GB/s, {:.0f}% of {} at {:.1f} GB/s; the target of {:.0f}% is {}\n", key,
             rate / 1e9, 100 * rate / limit, of, limit / 1e9, 100 * target,
             rate >= target * limit ? "met" : "missed");
  static_cast<void>(std::fflush(stdout));
}

// In bytes a second. These are the limits that the back end is measured against.
struct CardRates {
  double upload = 0;       // A plain copy from pinned memory.
  double copy = 0;         // A copy within the device, counting bytes read and written.
  double memory_peak = 0;  // From the memory's clock and width.
};

// By the driver's own calls, whose types and numbers are those of cuda.h.
CardRates measure_limits(int number) {
  const trainer::Driver driver;
  const auto call = [&](const char* name, auto... arguments) {
    driver.check(driver.call(name, arguments...), name);
  };
  driver.start();
  int device = 0;
  trainer::Driver::Context context = nullptr;
  call("cuDeviceGet", &device, number);
  call("cuDevicePrimaryCtxRetain", &context, device);
  call("cuCtxPushCurrent_v2", context);

  size_t free = 0;
  size_t total = 0;
  call("cuMemGetInfo_v2", &free, &total);
  const size_t bytes = std::min<size_t>(gibibyte, free / 4);  // Far beyond any cache.
  void* stream = nullptr;
  char* pinned = nullptr;
  char* first = nullptr;
  call("cuStreamCreate", &stream, 1U);  // One that does not wait for the default stream.
  call("cuMemHostAlloc", &pinned, bytes, 0U);
  call("cuMemAlloc_v2", &first, 2 * bytes);
  std::fill_n(pinned, bytes, 1);
  // The best of a few turns, each of several copies in a row.
  const auto copy_rate = [&](const char* name, char* to, const char* from) {
    constexpr int turns = 3;
    constexpr int copies = 4;
    double best = 0;
    for (int turn = 0; turn < turns; ++turn) {
      const Seconds start = now();
      for (int i = 0; i < copies; ++i) call(name, to, from, bytes, stream);
      call("cuCtxSynchronize");
      best = std::max(best, static_cast<double>(copies * bytes) / (now() - start));
    }
    return best;
  };
  CardRates rates;
  rates.upload = copy_rate("cuMemcpyHtoDAsync_v2", first, pinned);
  rates.copy = 2 * copy_rate("cuMemcpyDtoDAsync_v2", first + bytes, first);
  call("cuMemFree_v2", first);
  call("cuMemFreeHost", pinned);
  call("cuCtxPopCurrent_v2", &context);

  constexpr int memory_clock = 36;
  constexpr int bus_width = 37;
  int kilohertz = 0;
  int bits = 0;
  call("cuDeviceGetAttribute", &kilohertz, memory_clock, device);
  call("cuDeviceGetAttribute", &bits, bus_width, device);
  rates.memory_peak = 2e3 * kilohertz * bits / 8;  // There are two transfers a cycle.
  return rates;
}

// Before anything else, since only a process's first use loads the driver and cuBLAS.
trainer::Gpu measure_start(trainer::DeviceCosts& costs) {
  const Seconds start = now();
  trainer::Gpu gpu = trainer::Gpu::open();
  const auto evaluator = gpu.make_evaluator({});
  const Batches row = draw_batches(data::Layout::dense, 1);
  time_pass(*evaluator, row, trainer::SumsWanted::gradient);
  costs.gpu_start_time = now() - start;
  costs.gpu_library_time = time_pass(*evaluator, row, trainer::SumsWanted::hessian);
  return gpu;
}

// What `auto` believes of the card, to hold against its data sheet.
trainer::InstalledCard listed_card(const trainer::Gpu& gpu) {
  const auto card = trainer::has_nvml() ? trainer::installed_card(gpu.card.number) : std::nullopt;
  if (!card) throw run_error("NVML does not list the card, so --device auto would never take it");
  fmt::print("listed card: {}, {:.3g} TFLOP/s in float64, {:.0f} GB/s\n", card->name,
             card->float64_rate / 1e12, card->memory_rate / 1e9);
  return *card;
}

void measure(int64_t rows) {
  trainer::DeviceCosts costs;
  const trainer::Gpu gpu = measure_start(costs);
  const CardRates limits = measure_limits(gpu.card.number);
  rows = std::min(rows, gpu.card.memory_bytes / 2 / row_bytes);
  const Batches dense = draw_batches(data::Layout::dense, rows);
  const auto streaming = [&](int64_t slots) {
    return gpu.make_evaluator({.slots = slots, .cache = false});
  };

  costs.gpu_upload_rate = row_bytes / best_time(streaming(16), dense);
  print_share("upload", costs.gpu_upload_rate, limits.upload, "a pinned cudaMemcpyAsync", 0.85);
  const double cached = row_bytes / best_time(gpu.make_evaluator({.slots = 16}), dense);
  print_share("cached gradient", cached, limits.memory_peak, "the memory's peak", 0.7);
  fmt::print("device copy: {:.1f} GB/s read and written\n", limits.copy / 1e9);

  const auto share = [&](int64_t divisor) {
    return Batches(dense.begin(), dense.begin() + (std::ssize(dense) + divisor - 1) / divisor);
  };
  const Batches sparse = draw_batches(data::Layout::csr, rows / 40);
  const auto cpu = trainer::make_cpu_evaluator(1);
  costs.cpu_read_rate = row_bytes / best_time(cpu, share(8));
  costs.cpu_float64_rate =
      features * features / best_time(cpu, share(100), trainer::SumsWanted::hessian);
  costs.cpu_sparse_time = best_time(cpu, sparse) / sparse_row_values;
  // Two slots are the fewest, and each has a thread.
  costs.gpu_copy_rate = row_bytes / best_time(streaming(2), share(8)) / 2;
  costs.gpu_sparse_time = 2 * best_time(streaming(2), sparse) / sparse_row_values;
  constexpr double calls_for_diagonal = 7;  // In the panel strategy, for each batch.
  const Batches single_rows =
      draw_batches(data::Layout::dense, std::min<int64_t>(rows / 100, 200), 1);
  costs.gpu_call_time =
      best_time(gpu.make_evaluator({}), single_rows, trainer::SumsWanted::diagonal) /
      calls_for_diagonal;
  // The later line replaces this one, which is kept if NVML fails.
  fmt::print("costs: {}\n", costs.text());
  const trainer::InstalledCard card = listed_card(gpu);
  costs.gpu_memory_share = cached / card.memory_rate;
  costs.gpu_float64_share =
      features * features / card.float64_rate /
      best_time(gpu.make_evaluator({}), share(4), trainer::SumsWanted::hessian);
  fmt::print("costs: {}\n", costs.text());
}

}  // namespace
}  // namespace glmfeed

int main(int argc, char** argv) {
  try {
    glmfeed::measure(argc > 1 ? std::stoll(argv[1]) : 4'000'000);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
