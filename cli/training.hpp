// What fit and tune both do before and after their work.
#pragma once

#include "base/atomic_file.hpp"
#include "cli/session.hpp"

namespace glmfeed::cli {

class Training {
 public:
  // Opens the output, the data and the device. The command must outlive it.
  Training(const FitCommand& command, trainer::DataUse use,
           trainer::DeviceChoice::WorkloadOf workload_of);

  Session& session() { return session_; }
  trainer::Evaluator& evaluator() { return *evaluator_; }
  AtomicFile& output() { return output_; }
  [[nodiscard]] bool prints_text() const;

  // Throws if writing to `path` would replace an input.
  void protect_inputs_from(const std::string& path) const;
  // Adds what the flags alone do not settle.
  void complete(trainer::FitOptions& options);
  void warn_before(const trainer::FitOptions& options);
  // Writes the model, shows it, and returns the exit code.
  int conclude(const trainer::FitResult& result, const trainer::FitOptions& options);

 private:
  const FitCommand& command_;
  bool is_here_;
  AtomicFile output_;
  trainer::DeviceChoice device_;
  Session session_;
  std::unique_ptr<trainer::Evaluator> evaluator_;
};

}  // namespace glmfeed::cli
