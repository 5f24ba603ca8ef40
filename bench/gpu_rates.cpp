// Measures the CUDA back end against the card's own limits, and the constants of `--device auto`.
// It prints lines of the record that gpu-check keeps. Usage: gpu_rates ROWS SPIKES.csv
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/clock.hpp"
#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "base/random_bits.hpp"
#include "design/basis.hpp"
#include "producer/service/reader.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/device/gpu.hpp"
#include "trainer/backend/device/installed_cards.hpp"

namespace glmfeed {
namespace {

using trainer::SumsWanted;
using Batches = std::vector<std::shared_ptr<const data::Batch>>;

constexpr int64_t features = 500;
constexpr int64_t row_bytes = (features + 1) * sizeof(float);
constexpr int64_t full_batch_rows = 8 * mebibyte / row_bytes;
constexpr int64_t full_rows = 4'000'000;
constexpr int64_t slots = 16;  // The most that the back end uses.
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

// Copies a batch into a slot of shared memory, as a producer on the same host does.
data::Batch in_shared_slot(data::Batch batch) {
  const auto size = static_cast<size_t>(batch.bytes());
  void* slot = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (slot == MAP_FAILED) throw run_error("cannot map {} bytes of shared memory", size);
  const std::shared_ptr<void> owner(slot, [size](void* start) { ::munmap(start, size); });
  batch.mapping = Bytes(owner, slot, batch.bytes());
  for (int64_t offset = 0; data::Tensor & tensor : batch.blocks[0].tensors) {
    const int64_t bytes = tensor.values.size();
    std::copy_n(tensor.values.data(), bytes, static_cast<std::byte*>(slot) + offset);
    tensor.values = batch.mapping.slice(offset, bytes);
    offset += bytes;
  }
  return batch;
}

Batches in_shared_slots(const Batches& batches) {
  Batches shared;
  for (int64_t i = 0; i < std::ssize(batches); ++i) {
    data::Batch batch = i < slots ? in_shared_slot(*batches[i]) : *shared[i % slots];
    batch.slice = batches[i]->slice;
    shared.push_back(std::make_shared<data::Batch>(std::move(batch)));
  }
  return shared;
}

// The first `share` of the batches, and at least one.
Batches first_of(const Batches& batches, double share) {
  const double count = std::ceil(std::min(1.0, share) * static_cast<double>(batches.size()));
  return {batches.begin(), batches.begin() + static_cast<int64_t>(count)};
}

trainer::Query query_of(const Batches& batches, SumsWanted wanted, int64_t columns = 1) {
  const int64_t width = batches[0]->schema[0].columns();
  const double centre = batches[0]->schema[0].layout == data::Layout::dense ? 0.5 : 0;
  trainer::Query query{trainer::Family::binomial, trainer::Rows::all,
                       std::vector<double>(width, centre)};
  for (int64_t k = 1; k <= columns; ++k) {
    const double coefficient = 0.01 / static_cast<double>(k);
    query.columns.push_back({wanted, 0, {}, std::vector<double>(width + 1, coefficient)});
  }
  return query;
}

// The seconds that one pass takes for each row.
double time_pass(trainer::Evaluator& evaluator, const Batches& batches,
                 const trainer::Query& query) {
  const Seconds start = now();
  evaluator.begin(query);
  for (const auto& batch : batches) {
    evaluator.holds(batch->slice) ? evaluator.add_held(batch->slice) : evaluator.add(batch);
  }
  const auto rows = static_cast<double>(evaluator.finish().rows);
  return (now() - start) / rows;
}

// The best of a few passes after the first.
double best_time(trainer::Evaluator& evaluator, const Batches& batches,
                 const trainer::Query& query) {
  time_pass(evaluator, batches, query);
  double best = INFINITY;
  for (int pass = 0; pass < 3; ++pass) best = std::min(best, time_pass(evaluator, batches, query));
  return best;
}

double gradient_time(trainer::Evaluator& evaluator, const Batches& batches) {
  return best_time(evaluator, batches, query_of(batches, SumsWanted::gradient));
}

// As `best_time`, of rows that stay on the card. Rough Hessians take a weak card's kernel.
double cached_time(const trainer::Gpu& gpu, const Batches& batches,
                   SumsWanted wanted = SumsWanted::gradient, int64_t columns = 1) {
  const auto evaluator = gpu.make_evaluator({.slots = slots, .assumes_weak_float64 = true});
  const double time = best_time(*evaluator, batches, query_of(batches, wanted, columns));
  if (!std::ranges::all_of(batches, [&](const auto& own) { return evaluator->holds(own->slice); }))
    throw run_error("the card did not keep the rows; is another program using its memory?");
  return time;
}

// Flushes each line, so that a run that is ended keeps its lines.
void print_line(std::string_view key, std::string_view text) {
  fmt::print("{}: {}\n", key, text);
  static_cast<void>(std::fflush(stdout));
}

void print_share(std::string_view key, double rate, double limit, std::string_view of,
                 double target) {
  print_line(key,
             fmt::format("{:.1f} GB/s, {:.1f}% of {} at {:.1f} GB/s; the target of {:.0f}% is {}",
                         rate / 1e9, 100 * rate / limit, of, limit / 1e9, 100 * target,
                         rate >= target * limit ? "met" : "missed"));
}

// The constants of DeviceCosts that have been measured so far. Each line replaces the one before.
class MeasuredCosts {
 public:
  void add(std::string_view name, double value) {
    text_ += fmt::format("{}{}={:.3g}", text_.empty() ? "" : ",", name, value);
    print_line("costs", text_);
  }

 private:
  std::string text_;
};

// The card's limits, in bytes a second, that the back end is measured against.
struct CardRates {
  double upload = 0;       // A plain copy from pinned memory.
  double copy = 0;         // A copy within the device, counting bytes read and written.
  double memory_peak = 0;  // From the memory's clock and width.
};

// Times plain copies by the driver's own calls, whose types and numbers are those of cuda.h.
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

int count_cards() {
  const trainer::Driver driver;
  int count = 0;
  driver.check(driver.call("cuDeviceGetCount", &count), "cuDeviceGetCount");
  return count;
}

// Must run first, since only a process's first use loads the driver and the module.
trainer::Gpu measure_start(MeasuredCosts& costs) {
  const Batches row = draw_batches(data::Layout::dense, 1);
  const Seconds start = now();
  trainer::Gpu gpu = trainer::Gpu::open();
  time_pass(*gpu.make_evaluator({}), row, query_of(row, SumsWanted::gradient));
  costs.add("gpu_start_time", now() - start);
  costs.add("gpu_query_time", cached_time(gpu, row));
  return gpu;
}

void measure_uploads(const trainer::Gpu& gpu, const Batches& dense, const CardRates& limits,
                     MeasuredCosts& costs) {
  const auto rate = [&](const Batches& batches, int64_t threads) {
    return row_bytes /
           gradient_time(*gpu.make_evaluator({.slots = threads, .cache = false}), batches);
  };
  const double staged = rate(dense, slots);
  print_share("upload", staged, limits.upload, "a pinned copy", 0.85);
  const double shared = rate(in_shared_slots(dense), slots);
  print_share("shared upload", shared, limits.upload, "a pinned copy", 0.85);
  costs.add("gpu_upload_rate", std::max(staged, shared));
  // Two slots are the fewest, and each has a thread.
  costs.add("gpu_copy_rate", rate(first_of(dense, 1.0 / 8), 2) / 2);
}

// The CPU's seconds for each unit and each spike in a row's history. Bins of 1 ms put so many
// spikes there that they take most of the time.
double spike_time(trainer::Evaluator& cpu, const std::string& spikes) {
  constexpr int64_t lags = 40;
  data::Dataset dataset{
      .paths = {spikes},
      .spikes = data::SpikeOptions{1'000'000, design::make_basis("raised-cosine-log:9", lags, "")}};
  dataset.batch_rows = 4000;  // So that every core has some.
  const producer::Root root = producer::Root::unconfined();
  const data::Catalog catalog(producer::describe(dataset, root));
  const producer::Reader reader(dataset, catalog.manifest(), root);
  Batches batches;
  for (int64_t id = 0; id < catalog.batches(); ++id)
    batches.push_back(std::make_shared<data::Batch>(reader.read(catalog.whole(id))));

  const design::Design design(catalog.manifest());
  trainer::Query query{trainer::Family::poisson,
                       trainer::Rows::all,
                       std::vector<double>(design.features),
                       {},
                       design};
  std::vector<double> coefficients(design.features + 1, 0.001);
  coefficients[0] = -7;
  const int64_t units = design.history()->sources();
  for (int64_t unit = 0; unit < units; ++unit)
    query.columns.push_back({SumsWanted::gradient, unit, {}, coefficients});
  // The link counts as one more.
  return best_time(cpu, batches, query) / (design.spikes_per_row + 1) / static_cast<double>(units);
}

// How fast all threads fill new memory with copies of batches, which are then freed.
double cache_rate(const Batches& batches) {
  const Seconds start = now();
  std::vector<data::Batch> copies(batches.size());
  for_each_index(batches.size(), usable_cores(),
                 [&](size_t i) { copies[i] = batches[i]->in_own_memory(); });
  copies.clear();
  return static_cast<double>(std::ssize(batches) * batches[0]->bytes()) / (now() - start);
}

// Each cost but the cache's is one thread's while all cores work, since they share the memory's
// bandwidth.
void measure_cpu(const Batches& dense, const Batches& sparse, const std::string& spikes,
                 MeasuredCosts& costs) {
  const auto cpu = trainer::make_cpu_evaluator(usable_cores());
  const auto threads = static_cast<double>(usable_cores());
  costs.add("cpu_read_rate", row_bytes / gradient_time(*cpu, dense) / threads);
  const Batches few = first_of(dense, threads / 100);
  costs.add(
      "cpu_float64_rate",
      features * features / best_time(*cpu, few, query_of(few, SumsWanted::hessian)) / threads);
  costs.add("cpu_sparse_time", threads * gradient_time(*cpu, sparse) / sparse_row_values);
  costs.add("cpu_spike_time", threads * spike_time(*cpu, spikes));
  costs.add("cpu_cache_rate", cache_rate(first_of(dense, 0.5)));
}

// What `auto` believes of the card, to hold against its data sheet.
trainer::InstalledCard listed_card(const trainer::Gpu& gpu) {
  const auto card = trainer::has_nvml() ? trainer::installed_card(gpu.card.number) : std::nullopt;
  if (!card) throw run_error("NVML does not list the card, so --device auto would never take it");
  print_line(
      "listed card",
      fmt::format("{}, {:.3g} TFLOP/s in float64, {:.3g} in float32, {:.0f} GB/s", card->name,
                  card->float64_rate / 1e12, card->float32_rate / 1e12, card->memory_rate / 1e9));
  return *card;
}

// Several Hessians share each row, so that their products take most of the time.
void measure_products(const trainer::Gpu& gpu, const trainer::InstalledCard& card,
                      const Batches& dense, MeasuredCosts& costs) {
  const int64_t rows = std::ssize(dense) * dense[0]->rows();
  const int64_t hessians = std::max<int64_t>(1, 16 * rows / full_rows);
  const auto row_operations = static_cast<double>(hessians * features * features);
  const auto share_of = [&](double peak_rate, SumsWanted wanted) {
    constexpr double pass_seconds = 0.25;  // At the peak rate.
    const double share = pass_seconds * peak_rate / row_operations / static_cast<double>(rows);
    return row_operations / cached_time(gpu, first_of(dense, share), wanted, hessians) / peak_rate;
  };
  const double exact_share = share_of(card.float64_rate, SumsWanted::hessian);
  costs.add("gpu_float64_share", exact_share);
  costs.add("gpu_rough_lead", share_of(card.float32_rate, SumsWanted::rough_hessian) / exact_share);
}

void measure(int64_t rows, const std::string& spikes) {
  MeasuredCosts costs;
  const trainer::Gpu gpu = measure_start(costs);
  const CardRates limits = measure_limits(gpu.card.number);
  print_line("cards", std::to_string(count_cards()));
  print_line("device copy", fmt::format("{:.1f} GB/s read and written", limits.copy / 1e9));

  rows = std::min(rows, gpu.card.memory_bytes / 2 / row_bytes);
  const Batches dense = draw_batches(data::Layout::dense, rows);
  measure_uploads(gpu, dense, limits, costs);
  const double cached_rate = row_bytes / cached_time(gpu, dense);
  print_share("cached gradient", cached_rate, limits.memory_peak, "the memory's peak", 0.8);
  const Batches sparse = draw_batches(data::Layout::csr, rows / 8);
  costs.add("gpu_entry_bytes", cached_rate * cached_time(gpu, sparse) / sparse_row_values);
  measure_cpu(dense, sparse, spikes, costs);

  const trainer::InstalledCard card = listed_card(gpu);
  costs.add("gpu_memory_share", cached_rate / card.memory_rate);
  measure_products(gpu, card, dense, costs);
}

}  // namespace
}  // namespace glmfeed

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw glmfeed::input_error("usage: gpu_rates ROWS SPIKES.csv");
    glmfeed::measure(std::stoll(argv[1]), argv[2]);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
