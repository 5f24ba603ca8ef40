#include "producer/storage/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace glmfeed::producer {
namespace {

constexpr size_t most_output_bytes = 1 << 20;

// Leads a session of its own, so that it can be killed together with its children.
class Subprocess {
 public:
  Subprocess(std::vector<std::string> words, const Descriptor& output) {
    std::vector<char*> pointers;
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t files{};
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 34
    ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif
    posix_spawnattr_t attributes{};
    ::posix_spawnattr_init(&attributes);
    sigset_t all_signals{};
    ::sigfillset(&all_signals);
    ::posix_spawnattr_setsigdefault(&attributes, &all_signals);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    const int error =
        ::posix_spawnp(&id_, pointers[0], &files, &attributes, pointers.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (error == 0) return;
    const bool wants_shell = words[0].find_first_of("~$=") != std::string::npos;
    // The word may be a whole command in quotes, or PASSWORD=x.
    const std::string name =
        printable(words[0], std::min<size_t>(words[0].find_first_of(" ="), 200));
    throw Error(error == EAGAIN || error == ENOMEM ? Fault::run : Fault::input,
                fmt::format("{} cannot be run: {}{}", name, errno_text(error),
                            wants_shell ? "; no shell reads the command, so ~, $ and = are plain "
                                          "characters"
                                        : ""));
  }
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess() {
    if (id_ < 0) return;
    ::kill(-id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Nothing while the program runs. The status is 0 in a process that ignores SIGCHLD.
  std::optional<int> wait_status() {
    int status = 0;
    if (::waitpid(id_, &status, WNOHANG) == 0) return std::nullopt;
    id_ = -1;
    return status;
  }

 private:
  pid_t id_ = -1;
};

// Appends what a non-blocking pipe holds, but stops once the text is past the limit.
void drain_pipe(const Descriptor& pipe, std::string& text) {
  std::array<char, 4096> piece{};
  while (text.size() <= most_output_bytes) {
    const ssize_t count = ::read(pipe.get(), piece.data(), piece.size());
    if (count <= 0) return;
    text.append(piece.data(), count);
  }
}

}  // namespace

std::optional<std::vector<std::string>> split_command(std::string_view command) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (c == '\\' && quote != '\'') {
      if (++i == command.size()) return std::nullopt;
      if (quote == '"' && command[i] != '"' && command[i] != '\\') words.back() += c;
      words.back() += command[i];
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else if (c == quote) {
      quote = 0;
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return std::nullopt;
  return words;
}

// The program's exit ends the reading. The pipe may never end, if the program leaves an agent
// running.
std::string output_of(std::vector<std::string> words, Seconds timeout,
                      const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw run_error("no pipe: {}", errno_text(errno));
  const Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  ::fcntl(reading.get(), F_SETFL, O_NONBLOCK);
  const std::string name = printable(words.at(0), 200);
  Subprocess program(std::move(words), writing);
  const Seconds deadline = now() + timeout;
  std::string output;
  std::optional<int> status;
  while (!status) {
    if (stop.stop_requested()) throw run_error("{} was stopped", name);
    if (now() > deadline) throw run_error("{} did not end in {} s", name, timeout);
    pollfd waited{reading.get(), POLLIN, 0};
    ::poll(&waited, 1, 10);
    status = program.wait_status();
    drain_pipe(reading, output);
    if (output.size() > most_output_bytes) throw input_error("{} printed over 1 MiB", name);
  }
  if (WIFSIGNALED(*status)) throw run_error("{} was killed by signal {}", name, WTERMSIG(*status));
  if (WEXITSTATUS(*status) == 0) return output;
  throw run_error("{} exited with code {}; run the command in a terminal to see why", name,
                  WEXITSTATUS(*status));
}

}  // namespace glmfeed::producer
