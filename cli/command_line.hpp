// Reads a command line into the fields of one command. No other file includes CLI11.
#pragma once

#include "api/field.hpp"

namespace glmfeed::cli {

struct Command {
  std::string name;
  std::string summary;
  std::string_view examples;
  api::FieldList fields;
  std::function<int()> run;  // Returns the exit code, unless it throws.
};

// Sets the fields of the command that is named, and runs it. The arguments follow the name of the
// program. Throws an input error for bad usage.
int run_command_line(const std::vector<Command>& commands, const api::Texts& arguments);

}  // namespace glmfeed::cli
