#include "trainer/backend/cuda/card_worker.hpp"

#include <algorithm>

#include "design/row_expansion.hpp"

namespace glmfeed::trainer::cuda {
namespace {

// Two slots let an upload overlap its packing. Sixteen fill the bus, so more only pin memory.
constexpr int64_t min_slots = 2;
constexpr int64_t max_slots = 16;
constexpr int blocks_per_multiprocessor = 2;

}  // namespace

CardWorker::CardWorker(const Card& card, const CudaSettings& settings)
    : card_(card),
      keeps_batches_(settings.cache),
      group_bytes_(std::min(settings.group_bytes, card.memory_bytes / 40)),
      context_{blocks_per_multiprocessor * card.multiprocessors,
               std::min(settings.scratch_bytes, card.memory_bytes / 32),
               card.has_weak_float64 || settings.assumes_weak_float64,
               [this] { return cache_.shrink(); }},
      cache_(card.memory_bytes / 64, context_.stream),
      window_(group_bytes_ / 4, context_.stream, context_.make_room),
      stagings_{Staging{window_}, Staging{window_}},
      most_slots_(std::clamp(settings.slots, min_slots, max_slots)) {}

CardWorker::~CardWorker() {
  closing_.emplace(card_.number);
  abandon();
}

// Lets whatever is under way end. A failure of the device comes up again in the next call.
void CardWorker::abandon() {
  for (const Slot& slot : slots_) slot.wait();
  if (!std::exchange(is_idle_, true))
    static_cast<void>(cudaStreamSynchronize(context_.stream.get()));
  rows_ = {};
  group_.clear();
  strategy_.reset();
  has_sums_ = false;
  groups_ = 0;
  for (Staging& staging : stagings_) staging.arena.rewind();
}

Slot& CardWorker::next_slot() {
  if (slots_.size() < most_slots_) slots_.emplace_back(card_.number);
  return slots_[uploads_++ % slots_.size()];
}

// What the cache leaves free: for the scratch and the staging areas to grow into, and for others.
int64_t CardWorker::spare_bytes() const {
  int64_t bytes = card_.memory_bytes / 32 +
                  std::max<int64_t>(0, context_.scratch_bytes - context_.scratch.bytes());
  for (const Staging& staging : stagings_)
    bytes += std::max<int64_t>(0, group_bytes_ + 2 * largest_batch_bytes_ - staging.arena.bytes());
  return bytes;
}

void CardWorker::begin(const Query& query) {
  const CardScope scope(card_.number);
  abandon();
  query_ = &query;
  cache_.unlock();
  // No room can be made for the query once the feed has asked what is held.
  if (prepared_form_ && !cache_.is_empty()) {
    prepare(*prepared_form_);
    const int64_t needs = sums_.bytes() + context_.query_tables.bytes() + largest_batch_bytes_;
    const bool has_grown = needs > most_needed_bytes_;
    if (has_grown) most_needed_bytes_ = needs;
    while (has_grown && free_device_bytes() < spare_bytes() && cache_.shrink()) {
    }
  }
  cache_.lock();
}

void CardWorker::prepare(Form form) {
  if (!std::exchange(is_idle_, false)) context_.stream.wait();
  prepared_form_ = form;
  context_.query_tables.clear();
  context_.range_tables.clear();
  strategy_ = try_fused_strategy(context_, *query_, form);
  if (!strategy_) strategy_ = make_tiled_strategy(context_, *query_, form);
  context_.query_tables.send();
  sums_.reserve<double>(strategy_->sum_count());
  downloaded_.reserve<double>(strategy_->sum_count());
}

std::shared_ptr<const DeviceBatch> CardWorker::upload(Source source, Stay stay) {
  const CardScope scope(card_.number);
  const data::Batch& batch = *source.batch;
  Bytes registered = source.registrations == nullptr ? Bytes() : source.registrations->pin(batch);
  const int64_t bytes = packed_bytes(batch);
  largest_batch_bytes_ = std::max(largest_batch_bytes_, bytes);
  std::optional<Room> room;
  if (keeps_batches_ && batch.slice.rows > 0 && !find(batch.slice))
    room = cache_.reserve(bytes, spare_bytes());
  const bool is_cached = room.has_value();
  Staging& staging = stagings_.at(groups_ % 2);
  if (!room) room = (stay == Stay::for_group ? staging.arena : window_).take(bytes);

  Packing packing = pack(batch, room->start, std::nullopt, source.lags);
  packing.batch.slab = std::move(room->slab);
  packing.batch.arrival =
      next_slot().start({std::move(source.batch), std::move(packing.copies), std::move(registered),
                         is_cached ? nullptr : staging.summed.get()});
  const auto uploaded = std::make_shared<DeviceBatch>(std::move(packing.batch));
  if (is_cached) cache_.keep(uploaded);
  return uploaded;
}

void CardWorker::hold(std::span<const InPlace> batches) {
  if (batches.empty()) return;
  const CardScope scope(card_.number);
  int64_t bytes = 0;
  for (const InPlace& batch : batches) bytes += packed_bytes(*batch.others);
  std::optional<Room> room = cache_.reserve(bytes, spare_bytes());
  if (!room) return;
  Upload all;
  std::vector<DeviceBatch> packed;
  for (const auto& [others, x] : batches) {
    Packing packing = pack(*others, room->start, x, 0);
    room->start += packed_bytes(*others);
    std::ranges::move(packing.copies, std::back_inserter(all.copies));
    packed.push_back(std::move(packing.batch));
  }
  const std::shared_future<void> arrival = next_slot().start(std::move(all));
  for (DeviceBatch& batch : packed) {
    batch.slab = room->slab;
    batch.arrival = arrival;
    cache_.keep(std::make_shared<DeviceBatch>(std::move(batch)));
  }
}

void CardWorker::drop_held() {
  const CardScope scope(card_.number);
  abandon();
  cache_.clear();
}

void CardWorker::end_window() {
  const CardScope scope(card_.number);
  if (!std::exchange(is_idle_, true)) context_.stream.wait();
  window_.rewind();
}

void CardWorker::add(const std::shared_ptr<const DeviceBatch>& batch, const RowRun& run) {
  if (group_.empty() || group_.back() != batch) group_.push_back(batch);
  rows_.runs.push_back(run);
}

void CardWorker::sum_group() {
  const CardScope scope(card_.number);
  // A batch may have been staged though none of its rows is summed.
  for (const Slot& slot : slots_) slot.wait();
  if (!rows_.runs.empty()) {
    if (!strategy_ || prepared_form_ != group_[0]->form) prepare(group_[0]->form);
    is_idle_ = false;
    if (!std::exchange(has_sums_, true))
      context_.stream.zero(sums_.data<double>(), strategy_->sum_count());
    for (const auto& batch : group_) batch->arrival.get();
    strategy_->add(rows_, sums_.data<double>());
    rows_ = {};
    group_.clear();
  }
  context_.stream.record(stagings_.at(groups_ % 2).summed.get());
  stagings_.at(++groups_ % 2).arena.rewind();
}

void CardWorker::send_sums() {
  sum_group();
  if (!has_sums_) return;
  const CardScope scope(card_.number);
  strategy_->complete(sums_.data<double>());
  context_.stream.download(downloaded_.data<double>(), sums_.data<double>(),
                           strategy_->sum_count());
}

void CardWorker::add_sums(Sums& out) {
  if (!std::exchange(has_sums_, false)) return;
  const CardScope scope(card_.number);
  context_.stream.wait();
  is_idle_ = true;
  const std::span<const double> sums(downloaded_.data<double>(), strategy_->sum_count());
  if (sums[bad_code] != 0) design::RowInputs::refuse_code();
  if (sums[bad_pair] != 0) CrossTable::refuse_pair();
  for (size_t c = 0; ColumnSums & column : out.columns)
    column.max_predictor_change = std::max(column.max_predictor_change, sums[fault_sums + c++]);
  strategy_->unpack(sums, out);
}

}  // namespace glmfeed::trainer::cuda
