#include "trainer/feed/epochs.hpp"

#include <numeric>

#include "trainer/feed/shuffle.hpp"
#include "wire/permutation.hpp"

namespace glmfeed {

Epochs::Epochs(std::shared_ptr<const Catalog> catalog, const EpochOptions& options, int64_t width)
    : catalog_(std::move(catalog)), options_(options), width_(width) {
  int64_t kept = 0;
  for (int64_t batch = 0; batch < catalog_->batches(); ++batch) kept += is_kept(batch) ? 1 : 0;
  const bool has_extra = !options.drop_last && options.rank < kept % options.world_size;
  batches_ = kept / options.world_size + (has_extra ? 1 : 0);
}

bool Epochs::is_kept(int64_t batch) const {
  if (!options_.drop_last) return true;
  const int64_t rows = catalog_->place(batch).rows;
  if (options_.full_rows > 0) return rows >= options_.full_rows;
  return batch + 1 < catalog_->batches() || rows >= catalog_->place(0).rows;
}

std::vector<int64_t> Epochs::order_of_all(int64_t epoch) const {
  std::vector<int64_t> order;
  if (options_.shuffles) {
    const Shuffle shuffle(catalog_, width_ * options_.world_size, 1, 1, options_.seed);
    for (int64_t number = 0; number < shuffle.windows(); ++number) {
      const Shuffle::Window window = shuffle.window(epoch, number);
      const Permutation mixed(std::ssize(window.batches), random_bits(window.share.seed, epoch));
      for (int64_t i = 0; i < std::ssize(window.batches); ++i)
        order.push_back(window.batches[mixed(i)]);
    }
  } else {
    order.resize(catalog_->batches());
    std::iota(order.begin(), order.end(), 0);
  }
  std::erase_if(order, [&](int64_t batch) { return !is_kept(batch); });
  return order;
}

Slice Epochs::slice(int64_t epoch, int64_t position) const {
  constexpr size_t most_orders = 4;
  const std::scoped_lock lock(mutex_);
  if (!options_.shuffles) epoch = 0;
  if (!orders_.contains(epoch)) {
    if (orders_.size() == most_orders) orders_.erase(orders_.begin());
    orders_[epoch] = order_of_all(epoch);
  }
  return catalog_->whole(orders_[epoch].at(position * options_.world_size + options_.rank));
}

}  // namespace glmfeed
