// Times one loss and gradient of every unit of a recording, binning included, and prints the
// seconds and the loss. Usage: SPIKES.csv INTERVALS.csv; the model is that of bench/spikes.py.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "producer/reader.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/glm/basis.hpp"
#include "wire/machine.hpp"

namespace glmfeed {
namespace {

void time_pass(const std::string& spikes, const std::string& intervals) {
  const Dataset dataset{
      .paths = {spikes},
      .spikes = SpikeOptions{100'000, make_basis("raised-cosine-log:9", 40, ""), intervals}};
  const Root root = Root::unconfined();
  const Catalog catalog(describe(dataset, root));
  const Reader reader(dataset, catalog.manifest(), root);
  const Design design(catalog.manifest());
  Query query{Family::poisson, Rows::all, std::vector<double>(design.features), {}, design.history};
  for (int64_t k = 0; k < design.history->sources; ++k) {
    std::vector<double> weights{-7};
    for (int64_t j = 0; j < design.features; ++j) weights.push_back(0.1 * std::sin(j + 2 * k));
    query.columns.push_back({Terms::gradient, k, {}, std::move(weights)});
  }

  const auto evaluator = make_cpu_evaluator(usable_cores());
  Seconds best = INFINITY;
  double loss = 0;
  for (int turn = 0; turn < 10; ++turn) {
    const Seconds start = now();
    evaluator->begin(query);
    for (int64_t id = 0; id < catalog.batches(); ++id) {
      evaluator->add(std::make_shared<Batch>(reader.read(catalog.whole(id))));
    }
    const Sums sums = evaluator->finish();
    best = std::min(best, now() - start);
    loss = 0;
    for (const ColumnSums& column : sums.columns)
      loss += column.loss / static_cast<double>(sums.rows);
  }
  fmt::print("{} {}\n", best, loss);
}

}  // namespace
}  // namespace glmfeed

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw glmfeed::input_error("usage: spike_pass SPIKES.csv INTERVALS.csv");
    glmfeed::time_pass(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
