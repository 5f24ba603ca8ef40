#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "api/spelling.hpp"
#include "cli/console.hpp"
#include "cli/help_text.hpp"

namespace glmfeed::cli {
namespace {

std::string flag_of(std::string_view field) { return "--" + api::with_dashes(field); }

CLI::Option* add_argument(CLI::App& app, const api::Field& field, const std::string& help) {
  const std::string& name = field.syntax.placeholder;
  if (field.is_list()) return app.add_option(name, *std::get<api::Texts*>(field.member), help);
  return app.add_option_function<std::string>(
      name, [&field](const std::string& value) { field.set(value); }, help);
}

// As in most programs, a flag that is given again overrides itself. A list adds to itself.
CLI::Option* add_flag(CLI::App& app, const api::Field& field, const std::string& help) {
  const std::string name = (field.name == "output" ? "-o," : "") + flag_of(field.name);
  if (field.is_switch())
    return app.add_flag_callback(
        name, [&field] { field.set(""); }, help);
  const auto set = [&field](const CLI::results_t& values) {
    for (const std::string& value : values) field.set(value);
    return true;
  };
  return app.add_option(name, set, help)
      ->type_name(field.syntax.placeholder)
      ->multi_option_policy(field.is_list() ? CLI::MultiOptionPolicy::TakeAll
                                            : CLI::MultiOptionPolicy::TakeLast);
}

void add_field(CLI::App& app, const api::Field& field) {
  const std::string help = api::spelled(field.help, api::Spelling::flags);
  const api::FieldTraits& traits = field.traits;
  CLI::Option* option = traits.is_positional
                            ? add_argument(app, field, help)->type_name("")
                            : add_flag(app, field, help)->group(std::string(field.group));
  option->required(traits.is_required);
  if (traits.is_comma_separated) option->delimiter(',');
  if (!traits.excludes.empty()) option->excludes(flag_of(traits.excludes));
}

}  // namespace

int run_command_line(const std::vector<Command>& commands, const api::Texts& arguments) {
  CLI::App app("glmfeed fits generalized linear models to data streamed from many producers.",
               "glmfeed");
  app.footer(std::string(help::program));
  app.set_version_flag("--version", "glmfeed " GLMFEED_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(30);
  for (const Command& command : commands) {
    CLI::App& own = *app.add_subcommand(command.name, command.summary);
    own.footer(std::string(command.examples))->group("Commands");
    for (const api::Field& field : command.fields) add_field(own, field);
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return 0;
  } catch (const CLI::CallForVersion& version) {
    print(fmt::format("{}\n", version.what()));
    return 0;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw input_error("{}; see glmfeed {}--help", error.what(),
                      chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  if (app.get_subcommands().empty()) throw input_error("a command is needed\n\n{}", app.help());
  return std::ranges::find(commands, app.get_subcommands()[0]->get_name(), &Command::name)->run();
}

}  // namespace glmfeed::cli
