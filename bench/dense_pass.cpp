// Times the CPU back end's passes over cached float32 rows, and a plain read of the same memory.
// Usage: dense_pass X.npy Y.npy. It prints the seconds of each, and sums for checking them.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "producer/service/reader.hpp"
#include "trainer/backend/cpu/cpu.hpp"

namespace glmfeed {
namespace {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

template <class Work>
Seconds best_time(const Work& work) {
  Seconds best = INFINITY;
  for (int turn = 0; turn < 7; ++turn) {
    const Seconds start = now();
    work();
    best = std::min(best, now() - start);
  }
  return best;
}

// One word of each cache line, from `runs` places at once, and fetched `ahead` words early.
template <int64_t runs, int64_t ahead>
void read_all(const Batches& batches) {
  for_each_index(batches.size(), usable_cores(), [&](size_t i) {
    for (const data::Block& block : batches[i]->blocks) {
      const auto values = block.tensors[0].values.as<uint32_t>();
      const int64_t length = std::ssize(values) / runs;
      uint32_t mixed = 0;
      for (int64_t at = 0; at < length; at += 16) {
        for (int64_t run = 0; run < runs; ++run) {
          if (ahead > 0 && at + ahead < length) {
            __builtin_prefetch(&values[run * length + at + ahead], 0, 2);
          }
          mixed ^= values[run * length + at];
        }
      }
      asm volatile("" : : "r"(mixed));
    }
  });
}

// Which way is the fastest depends on the processor.
Seconds best_read_time(const Batches& batches) {
  Seconds best = INFINITY;
  for (const auto read : {read_all<4, 0>, read_all<16, 0>, read_all<1, 1024>, read_all<4, 512>}) {
    best = std::min(best, best_time([&] { read(batches); }));
  }
  return best;
}

void measure(const data::Dataset& dataset) {
  const producer::Reader reader(dataset, producer::describe(dataset, producer::Root::unconfined()),
                                producer::Root::unconfined());
  Batches batches;
  for (int64_t i = 0; i < reader.catalog().batches(); ++i) {
    batches.push_back(std::make_shared<data::Batch>(reader.read(reader.catalog().whole(i))));
  }
  const int64_t features = reader.catalog().manifest().schema[0].columns();
  const auto evaluator = trainer::make_cpu_evaluator(usable_cores());
  fmt::print("{{\"read\": {}", best_read_time(batches));
  using enum trainer::SumsWanted;
  for (const auto& [wanted, is_early] :
       {std::pair{gradient, false}, {gradient, true}, {rough_hessian, false}, {hessian, false}}) {
    trainer::Query query{trainer::Family::binomial,
                         trainer::Rows::all,
                         std::vector<double>(features),
                         {{wanted, 0, {}, std::vector<double>(features + 1, 1e-3)}}};
    query.columns[0].is_early = is_early;
    trainer::ColumnSums sums;
    const Seconds time = best_time([&] {
      evaluator->begin(query);
      for (const auto& batch : batches) evaluator->add(batch);
      sums = std::move(evaluator->finish().columns[0]);
    });
    const std::vector<double>& values =
        trainer::has_hessian(wanted) ? sums.curvature : sums.gradient;
    const int64_t last = std::ssize(values) - features - 1;
    fmt::print(", \"{}\": [{}, {}]", is_early ? "early" : name_of(wanted), time,
               std::reduce(values.begin() + last, values.end()));
  }
  fmt::print("}}\n");
}

}  // namespace
}  // namespace glmfeed

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> paths(argv + 1, argv + argc);
    glmfeed::measure({.paths = {paths.at(0)}, .labels = {paths.at(1)}});
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
