// A query made ready for the kernels, which all threads share, and one thread's sums for it.
#pragma once

#include <algorithm>
#include <functional>

#include "trainer/backend/cpu/kernels.hpp"
#include "trainer/query/query.hpp"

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

  virtual void add(const data::Schema& schema, const data::Block& block) = 0;
  virtual void add_to(Sums& sums) const = 0;
  virtual void list_fields(Fields& field) = 0;
};

// A prepared query and the kernels must outlive its accumulators.
struct PreparedQuery {
  // How many blocks may wait for a thread: enough that the caller is woken rarely, and few enough
  // that progress stays true and a stop is prompt.
  size_t queue_depth = 0;
  int64_t accumulator_bytes = 0;
  std::function<std::unique_ptr<Accumulator>()> make_accumulator;
};

PreparedQuery prepare_for_rows(const Query& query, const Kernels& kernels);
PreparedQuery prepare_for_events(const Query& query, const Kernels& kernels);

}  // namespace glmfeed::trainer::cpu
