// Measures the CUDA back end's uploads and cached gradient passes against the card's own limits.
// It prints lines of the record that gpu-check keeps.
#include <algorithm>
#include <cstdio>

#include "trainer/backend/device/gpu.hpp"
#include "wire/clock.hpp"
#include "wire/hash.hpp"

namespace glmfeed {
namespace {

constexpr int64_t features = 500;
constexpr int64_t row_bytes = (features + 1) * sizeof(float);
constexpr int64_t batch_rows = 8 * mebibyte / row_bytes;

Tensor draw(int64_t columns, uint64_t seed) {
  std::vector<float> values(batch_rows * columns);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(random_uniform(seed, i));
  if (columns == 1)
    std::ranges::transform(values, values.begin(), [](float u) { return u > 0.5F; });
  return Tensor::dense(DType::float32, batch_rows, columns, Bytes::adopt(std::move(values)));
}

std::vector<std::shared_ptr<const Batch>> draw_batches(int64_t count) {
  constexpr int64_t distinct = 128;  // More than the host's caches hold.
  std::vector<std::shared_ptr<const Batch>> batches;
  for (int64_t i = 0; i < count; ++i) {
    Batch batch{{i, 0, batch_rows}};
    batch.schema = {{"x", DType::float32, Layout::dense, {features}},
                    {"y", DType::float32, Layout::dense, {}}};
    batch.blocks = i < distinct ? std::vector<Block>{{batch_rows, {draw(features, i), draw(1, i)}}}
                                : batches[i % distinct]->blocks;
    batches.push_back(std::make_shared<Batch>(std::move(batch)));
  }
  return batches;
}

// The best of a few passes after the first, in bytes a second.
double pass_rate(Evaluator& evaluator, const std::vector<std::shared_ptr<const Batch>>& batches) {
  const Query query{Family::binomial,
                    Rows::all,
                    std::vector<double>(features, 0.5),
                    {{Terms::gradient, 0, {}, std::vector<double>(features + 1, 0.1)}}};
  double best = 0;
  for (int pass = 0; pass < 4; ++pass) {
    const Seconds start = now();
    evaluator.begin(query);
    for (const auto& batch : batches) {
      evaluator.holds(batch->slice) ? evaluator.add_held(batch->slice) : evaluator.add(batch);
    }
    const auto bytes = static_cast<double>(evaluator.finish().rows * row_bytes);
    if (pass > 0) best = std::max(best, bytes / (now() - start));
  }
  return best;
}

void print_share(std::string_view key, double rate, double limit, std::string_view of,
                 double target) {
  fmt::print("{}: {:.1f} GB/s, {:.0f}% of {} at {:.1f} GB/s; the target of {:.0f}% is {}\n", key,
             rate / 1e9, 100 * rate / limit, of, limit / 1e9, 100 * target,
             rate >= target * limit ? "met" : "missed");
}

void measure(int64_t rows) {
  const Gpu gpu = Gpu::open();
  const CardRates limits = gpu.module->measure_rates();
  rows = std::min(rows, gpu.card.memory_bytes / 2 / row_bytes);
  const auto batches = draw_batches((rows + batch_rows - 1) / batch_rows);
  const double upload =
      pass_rate(*gpu.module->make_evaluator({.slots = 16, .cache = false}), batches);
  print_share("upload", upload, limits.upload, "a pinned cudaMemcpyAsync", 0.85);
  const double cached = pass_rate(*gpu.module->make_evaluator({.slots = 16}), batches);
  print_share("cached gradient", cached, limits.memory_peak, "the memory's peak", 0.7);
  fmt::print("device copy: {:.1f} GB/s read and written\n", limits.copy / 1e9);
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
