// Declares commands and flags, and reads them. No other file includes CLI11.
#pragma once

#include <fmt/ranges.h>

#include <functional>
#include <memory>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/units.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace glmfeed::cli {

struct FlagUse {
  std::string name;  // Without its dashes.
  bool takes_value = false;
  bool takes_many = false;
};

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}
  void required() const;
  void excludes(Flag other) const;
  void comma_separated() const;
  [[nodiscard]] bool is_given() const;
  [[nodiscard]] std::string name() const;

 private:
  CLI::Option* option_;
};

// Adds flags to one group of a command. Each value is checked as it is read.
class Flags {
 public:
  using Take = std::function<void(const std::string&)>;

  Flags(CLI::App& app, std::string group) : app_(app), group_(std::move(group)) {}
  // Another group of the same command. Help leaves out the one without a name.
  [[nodiscard]] Flags group(std::string name) const { return {app_, std::move(name)}; }

  void argument(const std::string& name, std::string& value, const std::string& help);
  void arguments(const std::string& name, std::vector<std::string>& values,
                 const std::string& help);
  Flag flag(const std::string& name, bool& value, const std::string& help, bool when_given = true);
  // As in most programs, a flag that is given again overrides itself. A list adds to itself.
  Flag call(const std::string& name, const std::string& type, const std::string& help,
            const Take& take);
  Flag each(const std::string& name, const std::string& type, const std::string& help,
            const Take& take);
  Flag list(const std::string& name, const std::string& type, std::vector<std::string>& values,
            const std::string& help);

  // `parse` returns nothing for a value that is not `expected`.
  template <class Value, class Parse>
  Flag parsed(const std::string& name, const std::string& type, Value& value,
              const std::string& help, const std::string& expected, Parse parse) {
    return call(name, type, help, [=, &value](const std::string& given) {
      const auto result = parse(given);
      if (!result) throw input_error("{} {}: the value must be {}", name, given, expected);
      value = *result;
    });
  }

  template <class Value>
  Flag text(const std::string& name, const std::string& type, Value& value,
            const std::string& help) {
    return call(name, type, help, [&value](const std::string& given) { value = given; });
  }

  template <class Value>
  Flag count(const std::string& name, Value& value, int64_t least, int64_t most,
             const std::string& help) {
    const std::string top = most < int64_t{1} << 32U ? fmt::format(" to {}", most) : "";
    return parsed(name, "N", value, help, fmt::format("a whole number from {}{}", least, top),
                  [=](const std::string& given) {
                    const auto number = parse_count(given);
                    return number >= least && number <= most ? number : std::nullopt;
                  });
  }

  template <class Value>
  Flag real(const std::string& name, const std::string& type, Value& value, const std::string& help,
            const std::string& range, bool (*is_valid)(double)) {
    return parsed(name, type, value, help, "a number " + range, [=](const std::string& given) {
      const auto number = parse_real(given);
      return number && is_valid(*number) ? number : std::nullopt;
    });
  }

  template <class Value>
  Flag size(const std::string& name, Value& value, int64_t least, const std::string& help) {
    return parsed(name, "SIZE", value, help, "a size such as 8MiB", [=](const std::string& given) {
      const auto bytes = parse_size(given);
      return bytes >= least ? bytes : std::nullopt;
    });
  }

  template <class Value>
  Flag duration(const std::string& name, Value& value, const std::string& help) {
    return parsed(name, "DURATION", value, help, "a duration such as 30s or 5ms", parse_duration);
  }

  template <class Enum, class Value>
  Flag choice(const std::string& name, Value& value, const std::string& help) {
    const std::string names = fmt::format("{}", fmt::join(all_names<Enum>(), ", "));
    return parsed(name, "NAME", value, fmt::format("{}: {}", help, names), "one of " + names,
                  from_name<Enum>);
  }

  // The flags of these groups that were given, as --name or --name=value, in a fixed order.
  [[nodiscard]] std::vector<std::string> given(
      std::initializer_list<std::string_view> groups) const;

 private:
  CLI::App& app_;
  std::string group_;
};

class CommandLine {
 public:
  CommandLine(const std::string& summary, std::string_view examples);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  Flags add_command(const std::string& name, const std::string& summary, std::string_view examples);

  struct Parsed {
    std::string command;  // Empty for --help and --version,
    std::string text;     // which ask for this.
  };
  // Throws an input error for bad usage.
  Parsed parse(const std::vector<std::string>& arguments);
  [[nodiscard]] std::vector<FlagUse> flags_of(const std::string& command) const;

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace glmfeed::cli
