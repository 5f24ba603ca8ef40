#include "cli/flags.hpp"

#include <CLI/CLI.hpp>

namespace glmfeed::cli {
namespace {

CLI::Option* add_option(CLI::App& app, const std::string& name, const std::string& type,
                        const std::string& help, const Flags::Take& take) {
  const auto callback = [take](const CLI::results_t& values) {
    for (const std::string& value : values) take(value);
    return true;
  };
  return app.add_option(name, callback, help)->type_name(type);
}

}  // namespace

bool Flag::is_given() const { return option_->count() > 0; }
std::string Flag::name() const { return option_->get_name(); }
void Flag::required() const { option_->required(); }
void Flag::excludes(Flag other) const { option_->excludes(other.option_); }
void Flag::comma_separated() const { option_->delimiter(','); }

void Flags::argument(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->required()->type_name("");
}

void Flags::arguments(const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
  app_.add_option(name, values, help)->required()->type_name("");
}

Flag Flags::flag(const std::string& name, bool& value, const std::string& help, bool when_given) {
  const auto set = [&value, when_given] { value = when_given; };
  return Flag(app_.add_flag_callback(name, set, help)->group(group_));
}

Flag Flags::call(const std::string& name, const std::string& type, const std::string& help,
                 const Take& take) {
  return Flag(add_option(app_, name, type, help, take)
                  ->group(group_)
                  ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast));
}

Flag Flags::list(const std::string& name, const std::string& type, std::vector<std::string>& values,
                 const std::string& help) {
  return each(name, type, help, [&values](const std::string& value) { values.push_back(value); });
}

Flag Flags::each(const std::string& name, const std::string& type, const std::string& help,
                 const Take& take) {
  return Flag(add_option(app_, name, type, help, take)
                  ->group(group_)
                  ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
}

std::vector<std::string> Flags::given(std::initializer_list<std::string_view> groups) const {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app_.get_options()) {
    if (option->count() == 0 || std::ranges::count(groups, option->get_group()) == 0) continue;
    if (option->get_expected_max() == 0) {
      flags.push_back(option->get_name());
      continue;
    }
    for (const std::string& value : option->reduced_results()) {
      flags.push_back(option->get_name() + '=' + value);
    }
  }
  std::ranges::stable_sort(flags, {},
                           [](const std::string& flag) { return flag.substr(0, flag.find('=')); });
  return flags;
}

CommandLine::CommandLine(const std::string& summary, std::string_view examples)
    : app_(std::make_unique<CLI::App>(summary, "glmfeed")) {
  app_->footer(std::string(examples));
  app_->set_version_flag("--version", "glmfeed " GLMFEED_VERSION);
  app_->require_subcommand(0, 1);
  app_->get_formatter()->column_width(30);
}

CommandLine::~CommandLine() = default;

Flags CommandLine::add_command(const std::string& name, const std::string& summary,
                               std::string_view examples) {
  return {*app_->add_subcommand(name, summary)->footer(std::string(examples))->group("Commands"),
          "Options"};
}

std::vector<FlagUse> CommandLine::flags_of(const std::string& command) const {
  std::vector<FlagUse> flags;
  for (const CLI::Option* option : app_->get_subcommand(command)->get_options()) {
    for (const std::string& name : option->get_lnames()) {
      flags.push_back({name, option->get_expected_max() > 0,
                       option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll});
    }
  }
  return flags;
}

CommandLine::Parsed CommandLine::parse(const std::vector<std::string>& arguments) {
  try {
    app_->parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return {"", app_->help()};
  } catch (const CLI::CallForVersion& version) {
    return {"", fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app_->get_subcommands();
    throw input_error("{}; see glmfeed {}--help", error.what(),
                      chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  if (app_->get_subcommands().empty()) throw input_error("a command is needed\n\n{}", app_->help());
  return {app_->get_subcommands()[0]->get_name(), ""};
}

}  // namespace glmfeed::cli
