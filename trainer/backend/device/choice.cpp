#include "trainer/backend/device/choice.hpp"

#include <algorithm>
#include <utility>

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::trainer {
namespace {

Error cuda_refusal(std::string_view reason) { return run_error("[[device=cuda]]: {}", reason); }

// Hears why the GPU is given up. It returns the evaluator that takes over, or throws.
using Relief = std::function<std::unique_ptr<Evaluator>(const std::string& reason)>;

// A GPU's evaluator that is trusted only with what it has got right on a small batch. Each sort of
// query is checked when it first comes, so that no library is loaded for a check alone. If a check
// or the GPU fails, the call turns to `relief` and throws BackEndReplaced.
class GuardedEvaluator final : public Evaluator {
 public:
  GuardedEvaluator(Gpu gpu, const CudaSettings& settings, const FitKind& kind, Relief relief)
      : gpu_(std::move(gpu)),
        kind_(kind),
        relief_(std::move(relief)),
        back_end_(gpu_.make_evaluator(settings)) {}

  [[nodiscard]] std::string description() const override { return back_end_->description(); }

  void begin(const Query& query) override {
    guard([&] {
      if (!is_relieved_) check_once(QuerySort::of(query));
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
  void add_minibatch(const data::Minibatch& rows) override {
    guard([&] { back_end_->add_minibatch(rows); });
  }
  int64_t list_partial_sums(Fields& field) override { return back_end_->list_partial_sums(field); }
  Sums finish() override {
    return guard([&] { return back_end_->finish(); });
  }

 private:
  void check_once(const QuerySort& sort) {
    if (std::ranges::count(checked_, sort) > 0) return;
    const auto make = [&] { return gpu_.make_evaluator({.slots = 1}); };
    if (const auto fault = check_against_reference(make, kind_, {sort})) {
      throw run_error("{} failed its check: {}", gpu_.card.name, *fault);
    }
    checked_.push_back(sort);
  }

  template <class Call>
  std::invoke_result_t<Call> guard(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      if (is_relieved_ || error.fault() == Fault::input) throw;
      back_end_ = relief_(error.what());
      is_relieved_ = true;
      throw BackEndReplaced(error.what());
    }
  }

  Gpu gpu_;
  FitKind kind_;
  Relief relief_;
  std::unique_ptr<Evaluator> back_end_;
  std::vector<QuerySort> checked_;
  bool is_relieved_ = false;
};

}  // namespace

DeviceChoice::DeviceChoice(Device device, WorkloadOf workload_of)
    : device_(device), workload_of_(std::move(workload_of)) {
  if (device == Device::cuda) gpu_ = Gpu::start();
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
  if (!costs_ || gpu_.valid() || so_far.schema[0].layout != data::Layout::dense ||
      std::ranges::any_of(so_far.inputs, &data::Input::is_coded)) {
    return;
  }
  if (weigh(so_far).takes_gpu) gpu_ = Gpu::start();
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
    if (verdict.takes_gpu && !gpu_.valid()) gpu_ = Gpu::start();
  }
  if (!gpu_.valid()) return make_cpu_evaluator(threads);
  const Relief relief = [device = device_, threads, warn = log.warn](const std::string& reason) {
    if (device == Device::cuda) throw cuda_refusal(reason);
    warn(fmt::format("the CPU takes over, since {}", reason));
    return make_cpu_evaluator(threads);
  };
  try {
    return std::make_unique<GuardedEvaluator>(gpu_.get(), settings,
                                              FitKind::of(likelihood, manifest), relief);
  } catch (const Error& error) {
    return relief(error.what());
  }
}

}  // namespace glmfeed::trainer
