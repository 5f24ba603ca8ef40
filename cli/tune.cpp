// The tune command.
#include "cli/commands.hpp"
#include "cli/expected_work.hpp"
#include "cli/search_store.hpp"
#include "cli/training.hpp"
#include "report/json_report.hpp"
#include "report/search_summary.hpp"

namespace glmfeed::cli {
namespace {

int conclude_shard(const TuneCommand& command, Training& training, const trainer::Search& search) {
  training.session().check_mapped_files();
  training.output().write(trainer::to_json(search));
  training.output().commit();
  const trainer::Feed& feed = training.session().feed();
  if (command.fit.session.json)
    training.session().console().print(
        report::json_report(search, trainer::Throughput::since(feed.started(), feed)));
  training.session().console().say(fmt::format(
      "shard {}/{} is in {}; join all with: glmfeed tune --merge SHARD.json... -o MODEL.json",
      search.shard.index, search.shard.count, command.fit.output));
  return 0;
}

int report_no_winner(const trainer::Search& search, Console& console) {
  const auto has_run = [](const trainer::Trial& trial) { return trial.seconds > 0; };
  const auto first = std::ranges::find_if(search.trials, has_run);
  const trainer::Trial& shown = first != search.trials.end() ? *first : search.trials.at(0);
  console.error(fmt::format("every trial failed; trial {}: {}", shown.number, shown.reason));
  return has_run(shown) ? exit_no_optimum : exit_bad_input;
}

}  // namespace

int execute(const TuneCommand& command) {
  Training training(command.fit, trainer::DataUse::saved, [&](const data::Manifest& manifest) {
    const int64_t threads = threads_of(command.fit.session);
    return command.shard_paths.empty() ? workload_of_search(command.tune, manifest, threads)
                                       : workload_of_fit(command.fit.fit, manifest, threads);
  });
  trainer::Feed& feed = training.session().feed();
  Console& console = training.session().console();
  trainer::TuneOptions options = command.tune;
  options.complete = [&](trainer::FitOptions& own) { training.complete(own); };
  trainer::Search search = command.search;
  trainer::FitOptions masked;
  training.complete(masked);
  search.data_digest = trainer::digest_with_mask(masked, feed.digest());
  const SearchStore store(command);
  for (const std::string& path : command.shard_paths) protect_input(path, command.fit.output);
  check_shards(command, search.data_digest, feed, console);
  if (command.shard_paths.empty()) {
    training.protect_inputs_from(store.path());
    store.resume(search, feed, console);
    console.say(report::search_plan(search));
    trainer::run_search(
        feed, training.evaluator(), options, search, [&] { store.save(search); }, console);
  }

  const trainer::Trial* chosen = command.is_shard ? nullptr : search.choose(search.pick);
  if (chosen != nullptr) search.chosen = chosen->number;
  if (training.prints_text()) console.print(report::search_summary(search));
  for (const std::string& warning : report::search_warnings(search, options.target_score))
    console.warn(warning);
  if (command.is_shard) return conclude_shard(command, training, search);
  if (chosen == nullptr) {
    store.discard();
    return report_no_winner(search, console);
  }
  const trainer::FitOptions own = trainer::prepare_refit(feed, options, search);
  training.warn_before(own);
  trainer::FitResult result = trainer::fit(feed, training.evaluator(), own, console);
  result.model.search = std::move(search);
  const int code = training.conclude(result, own);
  store.discard();
  return code;
}

}  // namespace glmfeed::cli
