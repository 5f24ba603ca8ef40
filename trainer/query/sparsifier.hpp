// Passes on a few entries of each vector, and remembers the rest for the next one (Stich,
// Cordonnier and Jaggi, "Sparsified SGD with Memory", 2018).
#pragma once

#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// Its work follows the entries that go in and out, not the size.
class Sparsifier {
 public:
  struct Entry {
    int64_t position = 0;
    double value = 0;
  };

  Sparsifier(int64_t size, const Sparsity& sparsity, uint64_t seed);

  void add(int64_t position, double value);
  // Takes this vector's entries out of the memory. They are valid until the next call.
  std::span<const Entry> release();

 private:
  void release_largest();
  void release_random();

  Sparsity sparsity_;
  uint64_t seed_;
  uint64_t draws_ = 0;
  std::vector<double> memory_;
  // A tree with the leaves' parents first. Each node is at least the size of any entry below it.
  std::vector<std::vector<double>> bounds_;
  std::vector<int64_t> order_;    // All positions, shuffled as they are drawn.
  std::vector<int64_t> touched_;  // Without memory.
  std::vector<Entry> released_;
};

}  // namespace glmfeed::trainer
