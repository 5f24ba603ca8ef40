#include "trainer/backend/device/choice.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::trainer {
namespace {

Error cuda_refusal(std::string_view reason) { return run_error("[[device=cuda]]: {}", reason); }

// Is called with the reason why the GPU failed. Returns the evaluator that takes over, or throws.
using Fallback = std::function<std::unique_ptr<Evaluator>(const std::string& reason)>;

// A process checks each kind of query once for each kind of fit, however many fits it makes.
void check_once(const Gpu& gpu, int cards, const FitKind& kind, const QueryKind& query_kind) {
  static std::mutex mutex;
  static std::set<std::tuple<int, std::string, Link, QueryKind>> passed;
  const std::scoped_lock lock(mutex);
  for (int card = gpu.card.number; card < gpu.card.number + cards; ++card) {
    const std::tuple key{card, kind.name(), kind.likelihood.link, query_kind};
    if (passed.contains(key)) continue;
    const auto make = [&] { return gpu.module->make_evaluator({.slots = 1, .card = card}); };
    if (const auto fault = check_against_reference(make, kind, {query_kind}))
      throw run_error("{} failed its check: {}", gpu.card.name, *fault);
    passed.insert(key);
  }
}

// If the GPU fails, the host goes on with the same rows, unless `fallback` throws.
class GuardedPredictor final : public BlockPredictor {
 public:
  GuardedPredictor(Query query, const std::function<std::unique_ptr<BlockPredictor>()>& start,
                   Fallback fallback)
      : query_(std::move(query)), fallback_(std::move(fallback)) {
    guard([&] { back_end_ = start(); });
  }

  void open(const data::Schema& schema, const data::Block& block) override {
    open_ = [this, &schema, &block] { back_end_->open(schema, block); };
    if (!guard(open_)) open_();
  }
  void predict(int64_t first_row, std::span<double> out) override {
    if (guard([&] { back_end_->predict(first_row, out); })) return;
    open_();
    back_end_->predict(first_row, out);
  }

 private:
  // Returns false if the host has taken over.
  bool guard(const std::function<void()>& call) {
    try {
      call();
      return true;
    } catch (const Error& error) {
      if (!fallback_ || error.fault() == Fault::input) throw;
      back_end_ = std::exchange(fallback_, {})(error.what())->make_predictor(query_);
      return false;
    }
  }

  Query query_;
  Fallback fallback_;
  std::function<void()> open_;
  std::unique_ptr<BlockPredictor> back_end_;
};

// A GPU's evaluator that is trusted only with what it has got right on a small batch. If a check or
// the GPU fails, the call turns to `fallback` and throws BackEndReplaced.
class GuardedEvaluator final : public Evaluator {
 public:
  GuardedEvaluator(Gpu gpu, const CudaSettings& settings, const FitKind& kind, Fallback fallback)
      : gpu_(std::move(gpu)),
        cards_(settings.cards),
        kind_(kind),
        fallback_(std::move(fallback)),
        back_end_(gpu_.make_evaluator(settings)) {}

  [[nodiscard]] std::string description() const override { return back_end_->description(); }

  [[nodiscard]] bool tells_folds_apart(const Query& query) const override {
    return back_end_->tells_folds_apart(query);
  }
  [[nodiscard]] bool numbers_rows() const override { return back_end_->numbers_rows(); }
  void begin(const Query& query) override {
    guard([&] {
      if (!has_fallen_back_) check_once(gpu_, cards_, kind_, QueryKind::of(query));
      back_end_->begin(query);
    });
  }
  void add(std::shared_ptr<const data::Batch> batch) override {
    guard([&] { back_end_->add(std::move(batch)); });
  }
  [[nodiscard]] bool holds(const data::Slice& slice) const override {
    return back_end_->holds(slice);
  }
  void add_held(const data::Slice& slice) override {
    guard([&] { back_end_->add_held(slice); });
  }
  void drop_held() override { back_end_->drop_held(); }
  void hold_in_place(const DeviceMatrix& x, const data::Catalog& catalog,
                     const ReadOthers& read_others) override {
    guard([&] { back_end_->hold_in_place(x, catalog, read_others); });
  }
  void add_minibatch(const data::Minibatch& rows) override {
    guard([&] { back_end_->add_minibatch(rows); });
  }
  int64_t list_partial_sums(Fields& field) override { return back_end_->list_partial_sums(field); }
  Sums finish() override {
    return guard([&] { return back_end_->finish(); });
  }
  [[nodiscard]] std::unique_ptr<BlockPredictor> make_predictor(const Query& query) override {
    const auto start = [this, query] {
      // A diagonal takes the kernels that predictions do.
      check_once(gpu_, 1, kind_, {{SumsWanted::diagonal}});
      return back_end_->make_predictor(query);
    };
    return std::make_unique<GuardedPredictor>(query, start, fallback_);
  }

 private:
  template <class Call>
  std::invoke_result_t<Call> guard(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      if (has_fallen_back_ || error.fault() == Fault::input) throw;
      back_end_ = fallback_(error.what());
      has_fallen_back_ = true;
      throw BackEndReplaced(error.what());
    }
  }

  Gpu gpu_;
  int cards_;
  FitKind kind_;
  Fallback fallback_;
  std::unique_ptr<Evaluator> back_end_;
  bool has_fallen_back_ = false;
};

}  // namespace

DeviceChoice::DeviceChoice(Device device, WorkloadOf workload_of, std::optional<int> card)
    : device_(device), workload_of_(std::move(workload_of)), card_number_(card) {
  if (device == Device::cuda) gpu_ = Gpu::start(card);
  if (device == Device::automatic && workload_of_ && has_nvml())
    costs_ = DeviceCosts::from_environment();
}

void DeviceChoice::poll() const {
  if (device_ != Device::cuda ||
      gpu_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  try {
    static_cast<void>(gpu_.get());
  } catch (const Error& error) {
    throw cuda_refusal(error.what());
  }
}

DeviceVerdict DeviceChoice::weigh(const data::Manifest& manifest) {
  return weigh_devices(workload_of_(manifest), costs_.value(), [this] {
    if (!std::exchange(has_looked_, true)) card_ = installed_card(Driver::current_card());
    return card_;
  });
}

// More rows only add to a GPU's lead, but more levels or sparse columns could undo it.
void DeviceChoice::foresee(const data::Manifest& so_far) {
  if (!costs_ || gpu_.valid() || so_far.formula || so_far.schema[0].layout != data::Layout::dense ||
      std::ranges::any_of(so_far.inputs, &data::Input::is_coded)) {
    return;
  }
  if (weigh(so_far).takes_gpu) gpu_ = Gpu::start(card_number_);
}

std::unique_ptr<Evaluator> DeviceChoice::make_evaluator(Likelihood likelihood,
                                                        const data::Manifest& manifest,
                                                        int64_t threads,
                                                        const CudaSettings& settings,
                                                        const Log& log) {
  if (device_ == Device::reference) return make_reference_evaluator();
  if (costs_) {
    DeviceVerdict verdict = weigh(manifest);
    if (gpu_.valid() && !verdict.takes_gpu) verdict = {true, "the first rows called for it"};
    log.say(
        fmt::format("device: {}, since {}", verdict.takes_gpu ? "cuda" : "cpu", verdict.reason));
    if (verdict.takes_gpu && !gpu_.valid()) gpu_ = Gpu::start(card_number_);
  }
  if (!gpu_.valid()) return make_cpu_evaluator(threads);
  const Fallback fallback = [device = device_, threads,
                             warn = log.warn](const std::string& reason) {
    if (device == Device::cuda) throw cuda_refusal(reason);
    warn(fmt::format("the CPU takes over, since {}", reason));
    return make_cpu_evaluator(threads);
  };
  try {
    return std::make_unique<GuardedEvaluator>(gpu_.get(), settings,
                                              FitKind::of(likelihood, manifest), fallback);
  } catch (const Error& error) {
    return fallback(error.what());
  }
}

}  // namespace glmfeed::trainer
