// Times one loss and gradient of every unit of a recording, binning included, and prints the
// seconds and the loss. Usage: SPIKES.csv INTERVALS.csv; the model is that of bench/spikes.py.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/machine.hpp"
#include "design/basis.hpp"
#include "producer/service/reader.hpp"
#include "trainer/backend/cpu/cpu.hpp"

namespace glmfeed {
namespace {

void time_pass(const std::string& spikes, const std::string& intervals) {
  const data::Dataset dataset{
      .paths = {spikes},
      .spikes = data::SpikeOptions{100'000, design::make_basis("raised-cosine-log:9", 40, ""),
                                   intervals}};
  const producer::Root root = producer::Root::unconfined();
  const data::Catalog catalog(producer::describe(dataset, root));
  const producer::Reader reader(dataset, catalog.manifest(), root);
  const design::Design design(catalog.manifest());
  trainer::Query query{trainer::Family::poisson,
                       trainer::Rows::all,
                       std::vector<double>(design.features),
                       {},
                       design};
  for (int64_t k = 0; k < design.history()->sources(); ++k) {
    std::vector<double> coefficients{-7};
    for (int64_t j = 0; j < design.features; ++j) coefficients.push_back(0.1 * std::sin(j + 2 * k));
    query.columns.push_back({trainer::SumsWanted::gradient, k, {}, std::move(coefficients)});
  }

  const auto evaluator = trainer::make_cpu_evaluator(usable_cores());
  Seconds best = INFINITY;
  double loss = 0;
  for (int turn = 0; turn < 10; ++turn) {
    const Seconds start = now();
    evaluator->begin(query);
    for (int64_t id = 0; id < catalog.batches(); ++id) {
      evaluator->add(std::make_shared<data::Batch>(reader.read(catalog.whole(id))));
    }
    const trainer::Sums sums = evaluator->finish();
    best = std::min(best, now() - start);
    loss = 0;
    for (const trainer::ColumnSums& column : sums.columns)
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
