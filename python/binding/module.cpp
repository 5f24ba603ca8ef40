// The extension module glmfeed._core, whose types are in _core.pyi.
#include "cli/console.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("glmfeed._errors")
                                .attr(error.fault() == Fault::input ? "InputError" : "RunError");
    PyErr_SetObject(type.ptr(), text_of(cli::with_flags(error.what())).ptr());
  }
}

}  // namespace

nb::str text_of(std::string_view bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

std::vector<std::string> arguments_of(const nb::list& arguments) {
  std::vector<std::string> all;
  for (const nb::handle argument : arguments) {
    const auto bytes = nb::cast<nb::bytes>(argument);
    all.emplace_back(bytes.c_str(), bytes.size());
  }
  return all;
}

}  // namespace glmfeed::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace glmfeed::python;
  nb::set_leak_warnings(false);  // A stream may well be open when the interpreter ends.
  nb::register_exception_translator(translate);
  module.attr("version") = GLMFEED_VERSION;
  bind_commands(module);
  bind_stream(module);
  bind_server(module);
}
