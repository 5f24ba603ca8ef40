// Deals batches out to the cards, and adds the cards' sums in order.
//
// A batch's number decides its card, and the sizes of the batches decide where a group ends. So
// which batches are cached changes no bit.
#include "trainer/backend/cuda/evaluator.hpp"

#include <algorithm>

#include "base/serializer.hpp"
#include "trainer/backend/cuda/card_worker.hpp"
#include "trainer/backend/cuda/registrations.hpp"
#include "trainer/query/event_rows.hpp"

namespace glmfeed::trainer::cuda {
namespace {

// The sums come back to the host after each leg of this many groups, so that a checkpoint can save
// them.
constexpr int64_t groups_in_leg = 16;
// A batch and a row count as at least this large, so that a group of small ones ends too.
constexpr int64_t least_batch_bytes = kibibyte;
constexpr int64_t least_row_bytes = 16;
// Batches whose features lie on the card are small, and an upload of each would mostly wait.
constexpr int64_t bytes_held_together = 8 * mebibyte;

class CudaEvaluator final : public Evaluator {
 public:
  CudaEvaluator(const std::vector<Card>& cards, const CudaSettings& settings)
      : settings_(settings), group_bytes_(cards.size()) {
    for (const Card& card : cards) {
      const CardScope scope(card.number);
      cards_.emplace_back(card, settings);
    }
  }

  ~CudaEvaluator() override {
    window_.clear();
    closing_.emplace(cards_[0].card().number);
  }

  [[nodiscard]] std::string description() const override {
    const std::string& name = cards_[0].card().name;
    return cards_.size() == 1 ? fmt::format("cuda ({})", name)
                              : fmt::format("cuda ({} cards, the first {})", cards_.size(), name);
  }

  [[nodiscard]] bool numbers_rows() const override { return true; }

  void begin(const Query& query) override {
    auto next = std::make_unique<const Query>(query);
    std::swap(query_, next);  // The cards use the query before until they begin.
    for (CardWorker& card : cards_) card.begin(*query_);
    std::ranges::fill(group_bytes_, 0);
    rows_ = idle_rows_ = groups_ = batches_ = batches_in_legs_ = 0;
    leg_form_.reset();
    legs_.reset();
  }

  void add(std::shared_ptr<const data::Batch> batch) override {
    const data::Slice slice = batch->slice;
    const size_t card = card_of(slice, batches_);
    const Form form = form_of(*batch);
    // This comes before the upload, since the end of a group rewinds a staging area.
    if (leg_form_ && leg_form_ != form) end_leg();
    add_whole(card, upload(card, std::move(batch), CardWorker::Stay::for_group), slice);
  }

  [[nodiscard]] bool holds(const data::Slice& slice) const override {
    return cards_[card_of(slice, 0)].find(slice) != nullptr;
  }

  void add_held(const data::Slice& slice) override {
    const size_t card = card_of(slice, 0);
    add_whole(card, cards_[card].find(slice), slice);
  }

  void drop_held() override {
    shuffle_.reset();
    window_.clear();
    for (CardWorker& card : cards_) card.drop_held();
  }

  void hold_in_place(const DeviceMatrix& x, const data::Catalog& catalog,
                     const ReadOthers& read_others) override {
    if (cards_.size() > 1 || cards_[0].card().number != x.card) return;
    if (x.row_stride * data::size_of(x.dtype) > UINT32_MAX) return;  // See FusedWork.
    const auto rows_from = [&](int64_t row) {
      return Matrix{{x.first + row * x.row_stride * data::size_of(x.dtype), x.dtype},
                    x.columns,
                    x.row_stride,
                    x.column_stride};
    };
    const int64_t batch_rows = catalog.place(0).rows;
    const std::vector<double> has_missing = find_missing(rows_from(0), x.rows, batch_rows);
    std::vector<CardWorker::InPlace> waiting;
    for (int64_t number = 0, bytes = 0; number < catalog.batches(); ++number) {
      const int64_t first_row = catalog.place(number).first_row;
      if (has_missing.at(first_row / batch_rows) != 0) continue;
      auto others = read_others(catalog.whole(number));
      if (!others) continue;
      bytes += others->bytes();
      waiting.push_back({std::move(others), rows_from(first_row)});
      if (bytes < bytes_held_together) continue;
      cards_[0].hold(std::exchange(waiting, {}));
      bytes = 0;
    }
    cards_[0].hold(waiting);
  }

  void add_minibatch(const data::Minibatch& rows) override {
    const data::RowShuffle& shuffle = *rows.row_shuffle;
    if (shuffle_.lock() != rows.row_shuffle) open_window(rows.row_shuffle);
    const int64_t first = shuffle.start_of(rows.part);
    const int64_t end = shuffle.start_of(rows.part + 1);
    // A single card works out the shuffle of dense rows itself. Others are listed for it.
    if (first < end && cards_.size() == 1 && shuffle.grain() == 1 &&
        query_->rows == Rows::minibatch && window_[0].batch->form.layout == data::Layout::dense) {
      for (const auto& [card, batch, run] : window_)
        cards_[0].add(batch, {run.piece, run.first_row, run.rows, first_number(*batch)});
      cards_[0].shuffle({shuffle.order(), first, end - first});
      rows_ += end - first;
      return cards_[0].sum_group();
    }
    for (int64_t i = first; i < end; ++i) {
      const auto [block, row] = shuffle.at(i);
      const auto& [card, batch, start] = window_[block];
      const int64_t count = std::min(shuffle.grain(), start.rows - row);
      cards_[card].add(batch, {start.piece, start.first_row + row, count, first_number(*batch)});
      rows_ += count;
    }
  }

  int64_t list_partial_sums(Fields& field) override {
    field("sums", legs_);
    field("batches", batches_in_legs_);
    if (field.is_loading()) batches_ = batches_in_legs_;
    return batches_in_legs_;
  }

  Sums finish() override {
    end_leg();
    return std::exchange(legs_, std::nullopt).value_or(Sums());
  }

  [[nodiscard]] std::unique_ptr<BlockPredictor> make_predictor(const Query& query) override {
    return make_cuda_predictor(cards_[0].card(), settings_, query);
  }

 private:
  // Where a block of a shuffle's window lies.
  struct WindowBlock {
    size_t card = 0;
    std::shared_ptr<const DeviceBatch> batch;
    RowRun rows;
  };

  // Rows that are no slice go by their position.
  [[nodiscard]] size_t card_of(const data::Slice& slice, int64_t position) const {
    return (slice.rows > 0 ? slice.batch : position) % cards_.size();
  }

  [[nodiscard]] int64_t first_number(const DeviceBatch& batch) const {
    if (query_->catalog == nullptr || batch.slice.rows == 0) return 0;
    return query_->catalog->place(batch.slice.batch).first_row + batch.slice.first_row;
  }

  std::shared_ptr<const DeviceBatch> upload(size_t card, std::shared_ptr<const data::Batch> batch,
                                            CardWorker::Stay stay) {
    const design::Term* history = query_->design.history();
    return cards_[card].upload(
        {std::move(batch), &registrations_, history == nullptr ? 0 : history->basis.lags}, stay);
  }

  // All that the batch has of this slice.
  void add_whole(size_t card, const std::shared_ptr<const DeviceBatch>& batch,
                 const data::Slice& slice) {
    leg_form_ = batch->form;
    const int64_t first = slice.first_row - batch->slice.first_row;
    const int64_t rows = slice == batch->slice ? batch->rows : slice.rows;
    const int64_t number = first_number(*batch);
    // Idle rows are alike unless their folds or weights differ.
    const bool merges_idle = !query_->folds.tells_apart() && !query_->has_replicates();
    for (const HostPiece& piece : batch->pieces) {
      if (leg_form_->layout != data::Layout::events) {
        cards_[card].add(batch, {&piece, first, rows, number});
        continue;
      }
      idle_rows_ += piece.rows;
      const std::pair<int64_t, int64_t> all{0, piece.rows};
      for (const auto& [begin, end] : merges_idle ? piece.busy_ranges : std::span(&all, 1)) {
        cards_[card].add(batch, {&piece, begin, end - begin, number});
        idle_rows_ -= end - begin;
      }
    }
    rows_ += rows;
    ++batches_;
    group_bytes_[card] += std::max(
        {rows == 0 ? 0 : batch->bytes_of(first, rows), rows * least_row_bytes, least_batch_bytes});
    // A leg's first group is short, since the card is idle until the host has gone through it.
    const int64_t shortening = groups_ % groups_in_leg == 0 ? 4 : 1;
    if (shortening * group_bytes_[card] < cards_[card].group_bytes()) return;
    if (++groups_ % groups_in_leg == 0) return end_leg();
    for (CardWorker& own : cards_) own.sum_group();
    std::ranges::fill(group_bytes_, 0);
  }

  void end_leg() {
    for (CardWorker& card : cards_) card.send_sums();
    std::ranges::fill(group_bytes_, 0);
    Sums& sums = legs_ ? *legs_ : legs_.emplace(Sums::for_query(*query_));
    for (CardWorker& card : cards_) card.add_sums(sums);
    for (size_t c = 0; c < sums.columns.size(); ++c)
      add_idle_rows(*query_, query_->columns[c], idle_rows_, sums.columns[c]);
    sums.weight += static_cast<double>(std::exchange(idle_rows_, 0));
    sums.rows += std::exchange(rows_, 0);
    batches_in_legs_ = batches_;
  }

  void open_window(const std::shared_ptr<const data::RowShuffle>& shuffle) {
    shuffle_.reset();
    window_.clear();
    for (CardWorker& card : cards_) card.end_window();
    for (int64_t position = 0; const auto& batch : shuffle->batches()) {
      const size_t card = card_of(batch->slice, position++);
      std::shared_ptr<const DeviceBatch> held = cards_[card].find(batch->slice);
      if (!held || held->slice != batch->slice)
        held = upload(card, batch, CardWorker::Stay::for_window);
      const bool has_piece_each = held->form.layout == data::Layout::events;
      for (int64_t b = 0, row = 0; const data::Block& block : batch->blocks) {
        const HostPiece* piece = held->pieces.data() + (has_piece_each ? b++ : 0);
        window_.push_back({card, held, {piece, has_piece_each ? 0 : row, block.rows}});
        row += block.rows;
      }
    }
    shuffle_ = shuffle;
  }

  // A flag for each batch.
  std::vector<double> find_missing(const Matrix& matrix, int64_t rows, int64_t batch_rows) {
    const CardScope scope(cards_[0].card().number);
    const Stream& stream = cards_[0].context().stream;
    std::vector<double> flags((rows + batch_rows - 1) / batch_rows);
    Memory on_card(stream);
    stream.zero(on_card.reserve<double>(std::ssize(flags)), std::ssize(flags));
    flag_missing(stream, matrix, rows, batch_rows, on_card.data<double>());
    stream.download(flags.data(), on_card.data<double>(), std::ssize(flags));
    stream.wait();
    return flags;
  }

  std::optional<CardScope> closing_;  // First, so that it lasts while the others are destroyed.
  CudaSettings settings_;
  Registrations registrations_;
  std::unique_ptr<const Query> query_;
  std::deque<CardWorker> cards_;

  std::weak_ptr<const data::RowShuffle> shuffle_;
  std::vector<WindowBlock> window_;

  std::optional<Form> leg_form_;
  std::vector<int64_t> group_bytes_;  // On each card.
  int64_t groups_ = 0;
  int64_t rows_ = 0;  // These two are of the current leg.
  int64_t idle_rows_ = 0;
  int64_t batches_ = 0;
  std::optional<Sums> legs_;  // The sums of the earlier legs.
  int64_t batches_in_legs_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_cuda_evaluator(const std::vector<Card>& cards,
                                               const CudaSettings& settings) {
  return std::make_unique<CudaEvaluator>(cards, settings);
}

}  // namespace glmfeed::trainer::cuda
