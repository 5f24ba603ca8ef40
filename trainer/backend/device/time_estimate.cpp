#include "trainer/backend/device/time_estimate.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "trainer/backend/device/cuda_module.hpp"

namespace glmfeed::trainer {
namespace {

// The estimates are rough, and nobody is worse off on the CPU than they were without a card.
constexpr double least_speedup = 2;
// Float64 operations for one row's link and loss.
constexpr double link_operations = 100;
// A sparse value on the device: its index and itself, in the rows and in their transpose.
constexpr double sparse_value_bytes = 32;

double cpu_row_time(const Workload& work, const Sweeps& sweeps, const DeviceCosts& costs) {
  const double values = work.values_per_row;
  const double link = sweeps.gradients * link_operations / costs.cpu_float64_rate;
  if (work.layout != data::Layout::dense) {
    const double products = sweeps.gradients * values + sweeps.hessians * values * values / 2;
    return link + products * costs.cpu_sparse_time;
  }
  const double gradients = std::max(values * work.value_bytes / costs.cpu_read_rate,
                                    4 * values * sweeps.gradients / costs.cpu_float64_rate);
  const double hessian_rate = (sweeps.is_rough ? 2 : 1) * costs.cpu_float64_rate;
  return link + gradients + sweeps.hessians * values * values / hessian_rate;
}

double device_row_bytes(const Workload& work) {
  return work.layout == data::Layout::dense ? work.features * work.value_bytes
                                            : (work.values_per_row + 1) * sparse_value_bytes;
}

double upload_row_time(const Workload& work, const DeviceCosts& costs) {
  const double bytes = device_row_bytes(work);
  const double threads = std::min(work.threads, 8.0);  // About as many as there are slots.
  const double packing = work.layout == data::Layout::dense
                             ? bytes / costs.gpu_copy_rate
                             : work.values_per_row * costs.gpu_sparse_time;
  // One thread expands the categories.
  const double expanding = work.has_codes ? bytes / costs.gpu_copy_rate : 0;
  return std::max({bytes / costs.gpu_upload_rate, packing / threads, expanding});
}

// What the strategy for these sweeps does: for each row, and in `calls` for each batch.
struct StrategyWork {
  double bytes = 0;
  double operations = 0;
  double calls = 0;
};

StrategyWork strategy_work(const Workload& work, const Sweeps& sweeps) {
  const double bytes = device_row_bytes(work);
  const double gradients = sweeps.gradients;
  const double link = gradients * link_operations;
  if (work.layout != data::Layout::dense && sweeps.hessians == 0) {
    return {gradients * bytes, 4 * gradients * work.values_per_row + link, 1 + 5 * gradients};
  }
  const double size = work.features + 1;
  if (sweeps.hessians == 0 && gradients <= max_fused_gradients && size <= max_fused_features) {
    return {gradients * bytes, 7 * gradients * size + link, 0};
  }
  // A panel of float64 is written once, read by two products, and scaled for each Hessian.
  return {bytes + 24 * (size * (1 + sweeps.hessians) + 2 * gradients),
          4 * gradients * size + sweeps.hessians * size * size + link, 4 + 2 * sweeps.hessians};
}

std::optional<std::string_view> weakness_at(const Workload& work) {
  if (work.kind == Workload::Kind::scoring) return "one pass does not repay an upload";
  if (work.kind == Workload::Kind::minibatches) return "a GPU would be waited for at every step";
  if (work.kind == Workload::Kind::by_level) return "only the CPU sums a Hessian by level";
  if (work.layout == data::Layout::events) return "a GPU sums spikes one unit after another";
  return std::nullopt;
}

std::string about(double seconds) {
  return seconds < 0.1 ? "under 0.1 s"
                       : fmt::format("about {:.{}f} s", seconds, seconds < 10 ? 1 : 0);
}

}  // namespace

double time_on_cpu(const Workload& work, const DeviceCosts& costs) {
  double time = 0;
  for (const Sweeps& sweeps : work.sweeps) {
    time += sweeps.count * sweeps.rows * cpu_row_time(work, sweeps, costs);
  }
  return time / work.threads;
}

double time_on_gpu(const Workload& work, const InstalledCard& card, const DeviceCosts& costs) {
  double time = 0;
  double most_rows = 0;
  double swept_rows = 0;
  bool uses_library = false;
  for (const Sweeps& sweeps : work.sweeps) {
    const StrategyWork strategy = strategy_work(work, sweeps);
    const double row_time = strategy.bytes / (costs.gpu_memory_share * card.memory_rate) +
                            strategy.operations / (costs.gpu_float64_share * card.float64_rate);
    // The sums of a sweep come back over the bus.
    const double sums_bytes =
        8 * work.features * (sweeps.gradients + sweeps.hessians * work.features);
    time += sweeps.count *
            (sweeps.rows * row_time + sweeps.batches * strategy.calls * costs.gpu_call_time +
             sums_bytes / costs.gpu_copy_rate);
    most_rows = std::max(most_rows, sweeps.rows);
    swept_rows += sweeps.count * sweeps.rows;
    uses_library = uses_library || strategy.calls > 0;
  }
  // Rows that the card keeps are uploaded once. It keeps none of a search's.
  const double room = work.kind == Workload::Kind::search ? 0 : 0.8 * card.memory_bytes;
  const double kept = std::min(1.0, room / std::max(1.0, most_rows * device_row_bytes(work)));
  const double uploaded_rows = kept * most_rows + (1 - kept) * swept_rows;
  return costs.gpu_start_time + (uses_library ? costs.gpu_library_time : 0) +
         uploaded_rows * upload_row_time(work, costs) + time;
}

DeviceVerdict weigh_devices(const Workload& work, const DeviceCosts& costs,
                            const std::function<std::optional<InstalledCard>()>& find_card) {
  if (const auto weakness = weakness_at(work)) return {false, std::string(*weakness)};
  const double cpu = time_on_cpu(work, costs);
  const InstalledCard ideal{
      .float64_rate = INFINITY, .memory_rate = INFINITY, .memory_bytes = INFINITY};
  if (cpu < least_speedup * time_on_gpu(work, ideal, costs)) {
    return {false,
            fmt::format("the sums take it {}, which would not repay starting and feeding a GPU",
                        about(cpu))};
  }
  std::optional<InstalledCard> card;
  try {
    card = find_card();
  } catch (const Error& error) {
    return {false, fmt::format("the driver does not tell the card's speed ({})", error.what())};
  }
  if (!card) return {false, "the NVIDIA driver shows no GPU"};
  if (card->capability < least_capability) return {false, too_old(card->name, card->capability)};
  const double gpu = time_on_gpu(work, *card, costs);
  const bool wins = cpu >= least_speedup * gpu;
  return {wins, fmt::format("the sums should take {} on {} ({:.2g} TFLOP/s in float64) and {} on "
                            "the CPU{}",
                            about(gpu), card->name, card->float64_rate / 1e12, about(cpu),
                            wins || gpu >= cpu ? "" : ", which is too close to call")};
}

}  // namespace glmfeed::trainer
