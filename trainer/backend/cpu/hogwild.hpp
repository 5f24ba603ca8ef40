// Answers a Hogwild request: threads step through rows and share the coefficients without locks.
#pragma once

#include "data/row_shuffle.hpp"
#include "trainer/backend/cpu/kernels.hpp"
#include "trainer/backend/cpu/thread_tuner.hpp"

namespace glmfeed::trainer::cpu {

struct HogwildBlock;
class HogwildThread;

// With one thread, the same calls give the same bits.
class Hogwild {
 public:
  Hogwild(const Kernels& kernels, int64_t threads);
  ~Hogwild();

  void begin(const Query& query);
  void step_through(const data::Minibatch& rows);
  Sums finish();

 private:
  void prepare(const std::shared_ptr<const data::RowShuffle>& row_shuffle);

  const Kernels& kernels_;
  int64_t threads_;
  ThreadTuner thread_tuner_{threads_};
  Query query_;
  std::vector<SharedCoefficient> coefficients_;  // Column after column.
  std::vector<HogwildThread> hogwild_threads_;
  std::shared_ptr<const data::RowShuffle> row_shuffle_;
  std::vector<HogwildBlock> blocks_;  // One for each block of `row_shuffle_`.
  Sums sums_;
};

}  // namespace glmfeed::trainer::cpu
