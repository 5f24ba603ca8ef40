// The doctor command: what this machine offers, and each back end's check against the reference.
#include <nlohmann/json.hpp>

#include "api/spelling.hpp"
#include "base/machine.hpp"
#include "base/names.hpp"
#include "base/units.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/device/choice.hpp"

namespace glmfeed::cli {
namespace {

class Examination {
 public:
  Examination() {
    const int64_t memory = usable_memory_bytes();
    report_ = {{"version", GLMFEED_VERSION}, {"ok", true}, {"cores", cores_}, {"memory", memory}};
    line("glmfeed", GLMFEED_VERSION);
    line("machine", fmt::format("{}, {} usable", counted(cores_, "core"), format_size(memory)));
    for (const std::string& backend : all_names<trainer::Device>()) examine(backend);
  }

  [[nodiscard]] bool passed() const { return report_["ok"].get<bool>(); }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::string json() const { return report_.dump() + "\n"; }

 private:
  void line(std::string_view key, const std::string& value) {
    text_ += fmt::format("{:<9}{}\n", key, value);
  }

  // The switch has no default, so the build fails until a new back end has its check.
  void examine(const std::string& backend) {
    switch (from_name<trainer::Device>(backend).value()) {
      case trainer::Device::cpu:
        return check(backend, trainer::make_cpu_evaluator(cores_)->description(),
                     [&] { return trainer::make_cpu_evaluator(cores_); });
      case trainer::Device::cuda:
        return examine_gpu(backend);
      case trainer::Device::automatic:
      case trainer::Device::reference:
        return;
    }
  }

  void examine_gpu(const std::string& backend) {
    try {
      const trainer::Gpu gpu = trainer::Gpu::open();
      const trainer::Card& card = gpu.card;
      check(backend,
            fmt::format("{}, compute capability {}.{}, {}, driver for CUDA {}.{}", card.name,
                        card.capability / 10, card.capability % 10, format_size(card.memory_bytes),
                        card.driver_version / 1000, card.driver_version % 1000 / 10),
            [&] { return gpu.make_evaluator({.slots = 1}); });
    } catch (const Error& error) {
      const std::string reason = api::spelled(error.what(), api::Spelling::flags);
      line(backend, "not available: " + reason);
      report_["backends"][backend] = {{"available", false}, {"reason", reason}};
    }
  }

  void check(const std::string& backend, const std::string& description,
             const std::function<std::unique_ptr<trainer::Evaluator>()>& make) {
    line(backend, description);
    auto& entry = report_["backends"][backend] = {{"available", true}, {"device", description}};
    for (const trainer::FitKind& kind : trainer::FitKind::all()) {
      const auto fault =
          trainer::check_against_reference(make, kind, trainer::QueryKind::all(kind));
      line("", fmt::format("{:<8}{}{}", fault ? "FAILED" : "ok", kind.name(),
                           fault ? ": " + *fault : ""));
      entry["checks"].push_back({{"kind", kind.name()}, {"ok", !fault}});
      if (!fault) continue;
      entry["checks"].back()["fault"] = *fault;
      report_["ok"] = false;
    }
  }

  int64_t cores_ = usable_cores();
  nlohmann::ordered_json report_;
  std::string text_;
};

}  // namespace

int doctor(bool json) {
  const Examination examination;
  print(json ? examination.json() : examination.text());
  if (examination.passed()) return 0;
  Console().error("a back end does not match the reference");
  return exit_run_failed;
}

}  // namespace glmfeed::cli
