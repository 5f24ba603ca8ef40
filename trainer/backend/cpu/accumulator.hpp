// A query made ready for the kernels, which all threads share, and one thread's sums for it.
#pragma once

#include <algorithm>
#include <functional>

#include "trainer/backend/cpu/kernels.hpp"
#include "trainer/backend/cpu/local_basis.hpp"

namespace glmfeed::trainer::cpu {

// Zeroed elements that start on a cache line, so that no vector straddles two.
template <class T>
class Aligned {
 public:
  Aligned() = default;
  explicit Aligned(int64_t count) : buffer_(count * static_cast<int64_t>(sizeof(T))) {
    std::fill_n(data(), count, T{});
  }
  [[nodiscard]] T* data() const { return buffer_.data<T>(); }
  [[nodiscard]] std::span<T> all() const { return {data(), buffer_.size() / sizeof(T)}; }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  Buffer buffer_;
};

class Accumulator {
 public:
  Accumulator() = default;
  Accumulator(const Accumulator&) = delete;
  Accumulator& operator=(const Accumulator&) = delete;
  virtual ~Accumulator() = default;

  virtual void add(const data::Schema& schema, std::span<const data::Block> blocks) = 0;
  // Finishes any work that it has put off, which must precede `add_to`.
  virtual void complete() {}
  virtual void add_to(Sums& sums) const = 0;
  virtual void list_fields(Fields& field) = 0;
};

// A prepared query and the kernels must outlive its accumulators.
struct PreparedQuery {
  // How many blocks may wait for a thread: enough that the caller is woken rarely, and few enough
  // that progress stays true and a stop is prompt.
  size_t queue_depth = 0;
  int64_t accumulator_bytes = 0;
  int64_t least_rows = 1;  // Blocks of a batch go to one thread until they have so many.
  // With more than one share, each thread gets all blocks and sums only its share of the columns.
  int64_t shares = 1;
  std::function<std::unique_ptr<Accumulator>(int64_t share)> make_accumulator;
};

// With a local basis, which must outlive them, the query is that basis's.
PreparedQuery prepare_for_rows(const Query& query, const LocalBasis* local, const Kernels& kernels);
PreparedQuery prepare_for_events(const Query& query, const LocalBasis* local,
                                 const Kernels& kernels, int64_t threads);

}  // namespace glmfeed::trainer::cpu
