#include "api/local_producers.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/module.hpp"
#include "base/parallel.hpp"
#include "producer/service/producer.hpp"
#include "trainer/backend/device/choice.hpp"
#include "trainer/execute/executor.hpp"

namespace glmfeed::api {
namespace {

class Threads final : public LocalProducers {
 public:
  Threads(const wire::Context& context, const wire::Address& trainer, const producer::Root& root,
          int64_t threads) {
    std::packaged_task<void(std::stop_token)> task([=](const std::stop_token& stop) {
      producer::produce(context,
                        {{trainer, root, threads, 0, back_end_query_handler()}, "in this process"},
                        stop);
    });
    done_ = task.get_future();
    thread_ = std::jthread(std::move(task));
  }

  void check(const std::function<void(const std::string&)>& /*warn*/) override {
    if (done_.valid() && done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
      done_.get();
  }

 private:
  std::future<void> done_;
  std::jthread thread_;
};

// In a process group of its own, the producer leaves Ctrl-C to the trainer, which then stops it.
pid_t spawn(const std::string& program, std::vector<std::string> arguments) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t id = 0;
  int error = ::posix_spawn(&id, pointers[0], nullptr, &attributes, pointers.data(), environ);
  if (error != 0 && program == this_program) {  // The file was deleted or replaced.
    error = ::posix_spawn(&id, program.c_str(), nullptr, &attributes, pointers.data(), environ);
  }
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw run_error("cannot start the producer {}: {}", arguments[0], errno_text(error));
  return id;
}

class Child {
 public:
  // The kernel kills the child when the thread that started it ends, so that thread must last.
  Child(const std::string& program, const std::vector<std::string>& arguments) {
    std::packaged_task<pid_t()> start([&] { return spawn(program, arguments); });
    std::future<pid_t> started = start.get_future();
    if (::gettid() == ::getpid()) {
      start();
    } else {
      starter_ = std::jthread([start = std::move(start)](const std::stop_token& stop) mutable {
        start();
        while (!stop.stop_requested()) sleep_unless_stopped(3600, stop);
      });
    }
    id_ = started.get();
  }
  // A producer has nothing to save, and only SIGKILL ends one that is stopped.
  ~Child() {
    if (id_ < 0) return;
    ::kill(id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // How it ended, if it has.
  std::optional<std::string> ending() {
    int status = 0;
    if (::waitpid(id_, &status, WNOHANG) != id_) return std::nullopt;
    id_ = -1;
    return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                               : fmt::format("exited with code {}", WEXITSTATUS(status));
  }

 private:
  pid_t id_ = -1;
  std::jthread starter_;
};

std::vector<std::string> command_line_of(const std::string& program, const ProcessPlan& plan) {
  return {program == this_program ? std::filesystem::read_symlink(program).string() : program,
          "produce",
          "--connect",
          plan.trainer.control_endpoint(),
          "--threads",
          std::to_string(plan.delay > 0 ? 1 : plan.threads_each),
          "--delay",
          fmt::format("{}", plan.delay),
          "--parent",
          std::to_string(::getpid()),
          "--quiet"};
}

class Processes final : public LocalProducers {
 public:
  explicit Processes(const ProcessPlan& plan)
      : program_(plan.program.empty() ? find_module(GLMFEED_PROGRAM).value_or(GLMFEED_PROGRAM)
                                      : plan.program),
        arguments_(command_line_of(program_, plan)),
        restarts_left_(8 + 2 * plan.processes) {
    for (int64_t i = 0; i < plan.processes; ++i) children_.push_back(start(i));
  }

  void check(const std::function<void(const std::string&)>& warn) override {
    for (int64_t i = 0; i < std::ssize(children_); ++i) {
      std::unique_ptr<Child>& child = children_[i];
      const std::optional<std::string> ending = child->ending();
      if (!ending) continue;
      if (restarts_left_-- == 0) {
        throw run_error(
            "local producers keep dying: the last one {}; if memory is short, try "
            "fewer producers or smaller batches",
            *ending);
      }
      warn(fmt::format("a producer {}, and another takes its place", *ending));
      child = start(i);
    }
  }

 private:
  // Each producer gets its own number as --card, so that they share out the GPUs.
  [[nodiscard]] std::unique_ptr<Child> start(int64_t number) const {
    std::vector<std::string> arguments = arguments_;
    arguments.insert(arguments.end(), {"--card", std::to_string(number)});
    return std::make_unique<Child>(program_, arguments);
  }

  std::string program_;
  std::vector<std::string> arguments_;
  int64_t restarts_left_;
  std::vector<std::unique_ptr<Child>> children_;
};

}  // namespace

std::unique_ptr<LocalProducers> start_producer_threads(const wire::Context& context,
                                                       const wire::Address& trainer,
                                                       const producer::Root& root,
                                                       int64_t threads) {
  return std::make_unique<Threads>(context, trainer, root, threads);
}

std::unique_ptr<LocalProducers> start_producer_processes(const ProcessPlan& plan) {
  return std::make_unique<Processes>(plan);
}

wire::MakeQueryHandler back_end_query_handler(std::optional<int> card) {
  return trainer::query_handler_with([card](const std::string& name, trainer::Likelihood likelihood,
                                            const data::Manifest& manifest, bool caches) {
    const std::optional<trainer::Device> device = from_name<trainer::Device>(name);
    if (!device) throw run_error("this producer knows no device \"{:.40}\"", name);
    return trainer::DeviceChoice(*device, {}, card)
        .make_evaluator(likelihood, manifest, 0, {.slots = 1, .cache = caches});
  });
}

}  // namespace glmfeed::api
