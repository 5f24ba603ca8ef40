// What fit and tune both do before and after their work.
#pragma once

#include "cli/session.hpp"
#include "trainer/run/atomic_file.hpp"

namespace glmfeed {

class Training {
 public:
  // Opens the output, the data and the device. The command must outlive it.
  Training(const FitCommand& command, DataUse use, DeviceChoice::WorkloadOf workload_of);

  Session& session() { return session_; }
  Evaluator& evaluator() { return *evaluator_; }
  AtomicFile& output() { return output_; }
  [[nodiscard]] bool prints_text() const;

  // Throws if writing to `path` would replace an input.
  void protect_inputs_from(const std::string& path) const;
  // Adds what the flags alone do not settle.
  void complete(FitOptions& options);
  void warn_before(const FitOptions& options);
  // Writes the model, shows it, and returns the exit code.
  int conclude(const FitResult& result, const FitOptions& options);

 private:
  const FitCommand& command_;
  bool is_here_;
  AtomicFile output_;
  DeviceChoice device_;
  Session session_;
  std::unique_ptr<Evaluator> evaluator_;
};

}  // namespace glmfeed
