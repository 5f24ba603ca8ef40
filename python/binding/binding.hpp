// The parts of the extension module.
#pragma once

#include "cli/flags.hpp"
#include "python/binding/gil.hpp"

namespace glmfeed::python {

namespace nb = nanobind;

void bind_commands(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_server(nb::module_& module);

std::vector<cli::FlagUse> flags_of_stream();

// Paths and names are bytes, which need not be UTF-8.
nb::str text_of(std::string_view bytes);
std::vector<std::string> arguments_of(const nb::list& arguments);

}  // namespace glmfeed::python
