// Works out each row's predictors on a card, with the first two kernels of a tile.
#include "trainer/backend/cuda/card_worker.hpp"
#include "trainer/backend/cuda/evaluator.hpp"
#include "trainer/backend/cuda/feature_layout.hpp"
#include "trainer/backend/cuda/tiles.hpp"

namespace glmfeed::trainer::cuda {
namespace {

class CudaPredictor final : public BlockPredictor {
 public:
  // The card must be current.
  CudaPredictor(const Card& card, const CudaSettings& settings, Query query)
      : query_(std::move(query)), worker_(card, settings) {}

  ~CudaPredictor() override { closing_.emplace(worker_.card().number); }

  void open(const data::Schema& schema, const data::Block& block) override {
    const CardScope scope(worker_.card().number);
    worker_.end_window();
    rows_ = worker_.upload(
        {std::make_shared<data::Batch>(data::Batch{.schema = schema, .blocks = {block}})},
        CardWorker::Stay::for_window);
    rows_->arrival.get();
    if (layout_) return;
    layout_.emplace(worker_.context(), query_, rows_->form.layout);
    worker_.context().query_tables.send();
  }

  void predict(int64_t first_row, std::span<double> out) override {
    const CardScope scope(worker_.card().number);
    DeviceContext& context = worker_.context();
    const FeatureLayout& layout = layout_.value();
    const int64_t count = fault_sums + std::ssize(out);
    auto* const faults = on_card_.reserve<double>(count);
    context.stream.zero(faults, fault_sums);
    const int64_t columns = layout.prediction.count;
    double* next = faults + fault_sums;
    const auto predict_tile = [&](const ExpandWork& work) {
      PredictWork prediction = on_tile(layout.prediction, work);
      prediction.out = std::exchange(next, next + work.tile.rows * columns);
      prediction.out_stride = columns;
      predict_rows(context.stream, prediction);
    };
    const RowRun run{rows_->pieces.data(), first_row, std::ssize(out) / columns};
    Tiler(context, {.tile = {.width = layout.dense()}, .expansion = layout.expansion})
        .for_each_tile({{run}}, faults, {.use = predict_tile});
    auto* const arrived = downloaded_.reserve<double>(count);
    context.stream.download(arrived, faults, count);
    context.stream.wait();
    context.range_tables.clear();
    if (arrived[bad_code] != 0) design::RowInputs::refuse_code();
    std::copy_n(arrived + fault_sums, out.size(), out.begin());
  }

 private:
  std::optional<CardScope> closing_;  // First, so that it lasts while the others are destroyed.
  Query query_;
  CardWorker worker_;
  std::optional<FeatureLayout> layout_;
  std::shared_ptr<const DeviceBatch> rows_;
  Memory on_card_{worker_.context().stream};
  Memory downloaded_{worker_.context().stream, Memory::Place::pinned};
};

}  // namespace

std::unique_ptr<BlockPredictor> make_cuda_predictor(const Card& card, const CudaSettings& settings,
                                                    const Query& query) {
  const CardScope scope(card.number);
  CudaSettings own = settings;
  own.slots = 1;
  return std::make_unique<CudaPredictor>(card, own, query);
}

}  // namespace glmfeed::trainer::cuda
