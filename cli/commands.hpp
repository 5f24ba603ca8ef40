// Carries out each command, and returns the exit code unless it throws.
#pragma once

#include "cli/options.hpp"

namespace glmfeed::cli {

constexpr int exit_run_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_no_optimum = 3;

int execute(const PrintCommand& command);
int execute(const FitCommand& command);
int execute(const TuneCommand& command);
int execute(const PredictCommand& command);
int execute(const ExportCommand& command);
int execute(const ProfileCommand& command);
int execute(const ReportCommand& command);
int execute(const InspectCommand& command);
int execute(const ProduceCommand& command);
int execute(const KeygenCommand& command);
int execute(const DemoCommand& command);
int execute(const DoctorCommand& command);

}  // namespace glmfeed::cli
