#include "trainer/backend/device/time_estimate.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "trainer/backend/device/cuda_module.hpp"

namespace glmfeed::trainer {
namespace {

// The estimates are rough, so a card must promise a lead.
constexpr double least_speedup = 1.2;
// Float64 operations for one row's link and loss.
constexpr double link_operations = 100;

double cpu_row_time(const Workload& work, const Sweeps& sweeps, const DeviceCosts& costs) {
  const double values = work.values_per_row;
  const double link = sweeps.gradients * link_operations / costs.cpu_float64_rate;
  // The link costs about as much as one more spike, and a Hessian's blocks as two gradients.
  if (work.layout == data::Layout::events)
    return (values + 1) * (sweeps.gradients + 2 * sweeps.hessians) * costs.cpu_spike_time;
  if (work.layout == data::Layout::csr) {
    const double products = sweeps.gradients * values + sweeps.hessians * values * values / 2;
    return link + products * costs.cpu_sparse_time;
  }
  const double gradients = std::max(work.row_bytes / costs.cpu_read_rate,
                                    4 * values * sweeps.gradients / costs.cpu_float64_rate);
  const double hessian_rate = (sweeps.is_rough ? 2 : 1) * costs.cpu_float64_rate;
  return link + gradients + sweeps.hessians * values * values / hessian_rate;
}

double gpu_row_time(const Workload& work, const Sweeps& sweeps, const InstalledCard& card,
                    const DeviceCosts& costs) {
  const double memory_rate = costs.gpu_memory_share * card.memory_rate;
  const double exact_rate = costs.gpu_float64_share * card.float64_rate;
  const double float32_rate = costs.gpu_float64_share * card.float32_rate;
  const bool may_round =
      work.entries == 0 && card.float32_rate > weak_float64_ratio * card.float64_rate;
  const double rate = may_round && sweeps.is_early ? float32_rate : exact_rate;
  const double dense = work.dense_columns;
  const double link = sweeps.gradients * link_operations / exact_rate;
  if (work.layout == data::Layout::dense && sweeps.hessians == 0 && sweeps.queries == 1 &&
      sweeps.gradients <= max_fused_gradients && dense <= max_fused_features) {
    return link + sweeps.gradients * std::max(work.row_bytes / memory_rate, 7 * dense / rate);
  }
  // A tile's table is written once and read twice. A product has at least 16 columns.
  const double table_bytes = work.row_bytes + 24 * (dense + 2 * sweeps.gradients + 10);
  const double pairs = sweeps.hessians > 0 ? work.entries * (work.entries - 1) / 2 : 0;
  const double keyed_bytes =
      (work.entries + pairs) * costs.gpu_entry_bytes +
      16 * (work.entries * (sweeps.gradients + sweeps.hessians * dense) + pairs * sweeps.hessians);
  const double hessian_rate =
      may_round && sweeps.is_rough ? costs.gpu_rough_lead * float32_rate : rate;
  return link + (table_bytes + keyed_bytes) / memory_rate +
         4 * dense * std::max(16.0, sweeps.gradients) / rate +
         2 * work.hessian_products * sweeps.hessians / hessian_rate;
}

double most_rows(const Workload& work) {
  double rows = 0;
  for (const Sweeps& sweeps : work.sweeps) rows = std::max(rows, sweeps.rows);
  return rows;
}

std::string about(double seconds) {
  return seconds < 0.1 ? "under 0.1 s"
                       : fmt::format("about {:.{}f} s", seconds, seconds < 10 ? 1 : 0);
}

}  // namespace

double time_on_cpu(const Workload& work, const DeviceCosts& costs) {
  double time = 0;
  for (const Sweeps& sweeps : work.sweeps) {
    // One thread gathers a minibatch, and a block of rows is the least that a thread takes.
    const double blocks = sweeps.rows / sweeps.queries * work.row_bytes / data::block_bytes;
    const bool is_gathered = sweeps.queries > 1;
    const double threads = is_gathered ? std::clamp(blocks, 1.0, work.threads) : work.threads;
    time += sweeps.count * sweeps.rows *
            (cpu_row_time(work, sweeps, costs) / threads +
             (is_gathered ? work.row_bytes / costs.gpu_copy_rate : 0));
  }
  const double copied_bytes = work.is_copied_for_cpu ? most_rows(work) * work.row_bytes : 0;
  return time * work.busy_share * work.used_share + copied_bytes / costs.cpu_cache_rate;
}

double time_on_gpu(const Workload& work, const InstalledCard& card, const DeviceCosts& costs) {
  double time = 0;
  double swept_rows = 0;
  for (const Sweeps& sweeps : work.sweeps) {
    // The coefficients go to each card, and its sums or predictions come back.
    const double query_bytes =
        8 * (2 * work.features * sweeps.gradients + work.hessian_entries * sweeps.hessians);
    const double prediction_bytes = work.is_prediction ? 8 * sweeps.rows * sweeps.gradients : 0;
    time +=
        sweeps.count *
        (sweeps.rows * work.busy_share * gpu_row_time(work, sweeps, card, costs) / work.cards +
         prediction_bytes / costs.gpu_copy_rate +
         sweeps.queries * work.cards * (costs.gpu_query_time + query_bytes / costs.gpu_copy_rate));
    swept_rows += sweeps.count * sweeps.rows;
  }
  // Rows that the cards keep are uploaded once.
  const double room = work.is_prediction ? 0 : 0.9 * card.memory_bytes * work.cards;
  const double kept = std::min(1.0, room / std::max(1.0, most_rows(work) * work.row_bytes));
  const double uploaded_bytes = (kept * most_rows(work) + (1 - kept) * swept_rows) * work.row_bytes;
  const double copiers = std::min(work.threads, 8.0);  // About as many as there are slots.
  return costs.gpu_start_time * work.cards + time +
         uploaded_bytes /
             std::min(costs.gpu_upload_rate * work.cards, costs.gpu_copy_rate * copiers);
}

DeviceVerdict weigh_devices(const Workload& work, const DeviceCosts& costs,
                            const std::function<std::optional<InstalledCard>()>& find_card) {
  const double cpu = time_on_cpu(work, costs);
  const InstalledCard ideal{.float64_rate = INFINITY,
                            .memory_rate = INFINITY,
                            .memory_bytes = INFINITY,
                            .float32_rate = INFINITY};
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
