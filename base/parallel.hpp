// Spreads a loop over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace glmfeed {

// The caller's thread is one of them.
template <class Call>
void for_each_index(size_t count, size_t threads, const Call& call) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) call(i);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(count, threads)) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace glmfeed
