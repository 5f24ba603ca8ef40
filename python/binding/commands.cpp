// The commands of the program, and its model files.
#include "cli/commands.hpp"

#include <nanobind/stl/string.h>
#include <sys/syscall.h>

#include "base/whole_file.hpp"
#include "python/binding/python_host.hpp"
#include "report/model_summary.hpp"
#include "trainer/model/model_file.hpp"

namespace glmfeed::python {
namespace {

template <class Kind>
int execute_on(const cli::Host& host, Kind& command) {
  if constexpr (requires { command.session; }) {
    command.session.host = host;
  } else if constexpr (requires { command.fit.session; }) {
    command.fit.session.host = host;
  } else if constexpr (requires { command.host; }) {
    command.host = host;
  }
  return cli::execute(command);
}

int run(const nb::list& given, const nb::bytes& program, const nb::dict& items,
        const nb::callable& show) {
  const std::vector<std::string> arguments = arguments_of(given);
  PythonHost python(program, items, show);
  int code = 0;
  python.run([&] {
    cli::Command command = cli::parse_command_line(arguments);
    code = std::visit([&](auto& own) { return execute_on(python.host(), own); }, command);
  });
  return code;
}

nb::dict flags(const std::string& command) {
  nb::dict all;
  for (const cli::FlagUse& flag :
       command == "stream" ? flags_of_stream() : cli::flags_of_command(command)) {
    all[flag.name.c_str()] = !flag.takes_value ? "switch" : flag.takes_many ? "list" : "value";
  }
  return all;
}

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes read_model(const nb::bytes& path) {
  const std::string json = read_whole_file(path.c_str());
  static_cast<void>(trainer::parse_model(json, path.c_str()));
  return nb::bytes(json.data(), json.size());
}

void write_file(const nb::bytes& path, const nb::bytes& content) {
  AtomicFile file(path.c_str());
  file.write(view(content));
  file.commit();
}

// Some builds of Python and of the C library have no memfd_create.
int64_t open_memory_file() {
  constexpr unsigned close_on_exec = 1;
  const int64_t file = ::syscall(SYS_memfd_create, "glmfeed", close_on_exec);
  if (file < 0) throw run_error("a file cannot be made in memory: {}", errno_text(errno));
  return file;
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("run", run)
      .def("flags", flags)
      .def("read_model", read_model)
      .def("write_file", write_file);
  module.def("open_memory_file", open_memory_file);
  module.def("summary", [](const nb::bytes& json) {
    return text_of(report::model_summary(trainer::parse_model(view(json), "the model")));
  });
}

}  // namespace glmfeed::python
