// One card's part of an evaluator: its batches, its uploads, and its sums.
//
// Rows are added to a group, which is summed as a whole. Batches that the cache has no room for lie
// in one of two staging areas, so that one group is uploaded while the one before is summed.
#pragma once

#include <deque>

#include "trainer/backend/cuda/device_cache.hpp"
#include "trainer/backend/cuda/registrations.hpp"
#include "trainer/backend/cuda/slot.hpp"
#include "trainer/backend/cuda/strategy.hpp"
#include "trainer/backend/device/cuda_module.hpp"

namespace glmfeed::trainer::cuda {

// Every call makes the card current, and then puts back the caller's.
class CardWorker {
 public:
  // How long an uploaded batch must last, if the cache does not take it.
  enum class Stay { for_group, for_window };
  struct Source {
    std::shared_ptr<const data::Batch> batch;
    Registrations* registrations = nullptr;  // If set, it pins the batch's shared memory.
    int64_t lags = 0;
  };
  // A batch whose "x" has no columns, and where those lie on the card.
  struct InPlace {
    std::shared_ptr<const data::Batch> others;
    Matrix x;
  };

  // The card must be current.
  CardWorker(const Card& card, const CudaSettings& settings);
  CardWorker(const CardWorker&) = delete;
  CardWorker& operator=(const CardWorker&) = delete;
  ~CardWorker();

  [[nodiscard]] const Card& card() const { return card_; }
  [[nodiscard]] int64_t group_bytes() const { return group_bytes_; }
  [[nodiscard]] DeviceContext& context() { return context_; }

  // Abandons the query before. The query must last until the next `begin`.
  void begin(const Query& query);
  // A batch that is no slice is never cached.
  std::shared_ptr<const DeviceBatch> upload(Source source, Stay stay);
  // Caches all of these with one upload, or none if there is no room.
  void hold(std::span<const InPlace> batches);
  [[nodiscard]] std::shared_ptr<const DeviceBatch> find(const data::Slice& slice) const {
    return cache_.find(slice);
  }
  void drop_held();
  // The batches that were to stay for a window are no longer needed.
  void end_window();

  // Between two calls of `add_sums`, all batches must have one form.
  void add(const std::shared_ptr<const DeviceBatch>& batch, const RowRun& run);
  // The group is then only these of its rows.
  void shuffle(const ShuffledRows& rows) { rows_.shuffled = rows; }
  void sum_group();
  // Sums the last group and starts the download, for which `add_sums` waits.
  void send_sums();
  // Adds the sums since the last such call, but not their count of rows.
  void add_sums(Sums& out);

 private:
  void prepare(Form form);
  void abandon();
  Slot& next_slot();
  [[nodiscard]] int64_t spare_bytes() const;

  std::optional<CardScope> closing_;  // First, so that it lasts while the others are destroyed.
  Card card_;
  bool keeps_batches_;
  int64_t group_bytes_;
  DeviceContext context_;
  DeviceCache cache_;
  Arena window_;
  struct Staging {
    Arena arena;
    Owned<cudaEvent_t> summed = make_event();
  };
  std::array<Staging, 2> stagings_;
  size_t groups_ = 0;
  int64_t largest_batch_bytes_ = 0;
  int64_t most_needed_bytes_ = 0;  // By any query so far, beside the cache.
  Memory sums_{context_.stream, context_.make_room};
  Memory downloaded_{context_.stream, Memory::Place::pinned};

  const Query* query_ = nullptr;
  std::optional<Form> prepared_form_;  // It outlasts the query, so that `begin` can prepare.
  std::unique_ptr<Strategy> strategy_;
  bool has_sums_ = false;
  bool is_idle_ = true;  // The stream has been waited for since it was last given work.
  RowGroup rows_;
  std::vector<std::shared_ptr<const DeviceBatch>> group_;  // The batches of those rows.
  std::deque<Slot> slots_;  // Last, so that uploads end before their memory goes.
  size_t most_slots_;
  size_t uploads_ = 0;
};

}  // namespace glmfeed::trainer::cuda
