// The program: reads the command line, runs the command, and turns a failure into an exit code.
#include <new>

#include "cli/commands.hpp"
#include "cli/signals.hpp"

int main(int argc, char** argv) {
  using namespace glmfeed;
  using namespace glmfeed::cli;
  keep_freed_memory_mapped();
  install_signal_handlers();
  Console console(false, log_format_in({argv, argv + argc}));
  try {
    return std::visit([](const auto& command) { return execute(command); },
                      parse_command_line({argv + std::min(argc, 1), argv + argc}));
  } catch (const Interrupted&) {
    die_by_pending_signal();
  } catch (const Error& error) {
    console.error(error.what());
    return error.fault() == Fault::input ? exit_bad_input : exit_run_failed;
  } catch (const std::bad_alloc&) {
    console.error("out of memory; try a smaller --cache, --prefetch or --batch-bytes");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return exit_run_failed;
}
