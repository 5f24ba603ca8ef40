// The program: runs the command line, and turns a failure into an exit code.
#include <algorithm>
#include <new>

#include "api/spelling.hpp"
#include "base/bytes.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/program.hpp"
#include "cli/signals.hpp"

namespace {

// Also for the errors of a command line that cannot be read.
bool logs_json(const glmfeed::api::Texts& arguments) {
  const auto is_split = [](std::string_view flag, std::string_view value) {
    return flag == "--log-format" && value == "json";
  };
  return std::ranges::count(arguments, "--log-format=json") > 0 ||
         std::ranges::adjacent_find(arguments, is_split) != arguments.end();
}

}  // namespace

int main(int argc, char** argv) {
  using namespace glmfeed;
  using namespace glmfeed::cli;
  keep_freed_memory_mapped();
  install_signal_handlers();
  const api::Texts arguments(argv + std::min(argc, 1), argv + argc);
  Console console(logs_json(arguments));
  try {
    return api::with_public_errors(api::Spelling::flags, [&] { return run_program(arguments); });
  } catch (const api::Cancelled&) {
    die_by_pending_signal();
  } catch (const api::InputError& error) {
    console.error(error.what());
    return exit_bad_input;
  } catch (const std::bad_alloc&) {
    console.error("out of memory; try a smaller --cache, --prefetch or --batch-bytes");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return exit_run_failed;
}
