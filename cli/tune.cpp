// The tune command.
#include "cli/commands.hpp"
#include "cli/json_report.hpp"
#include "cli/search_store.hpp"
#include "cli/search_summary.hpp"
#include "cli/training.hpp"
#include "cli/workload.hpp"

namespace glmfeed {
namespace {

int conclude_shard(const TuneCommand& command, Training& training, const Search& search) {
  training.session().check_mapped_files();
  training.output().write(to_json(search));
  training.output().commit();
  const Feed& feed = training.session().feed();
  if (command.fit.session.json)
    training.session().console().print(
        json_report(search, Throughput::since(feed.started(), feed)));
  training.session().console().say(fmt::format(
      "shard {}/{} is in {}; join all with: glmfeed tune --merge SHARD.json... -o MODEL.json",
      search.shard.index, search.shard.count, command.fit.output));
  return 0;
}

int report_no_winner(const Search& search, Console& console) {
  const auto has_run = [](const Trial& trial) { return trial.seconds > 0; };
  const auto first = std::ranges::find_if(search.trials, has_run);
  const Trial& shown = first != search.trials.end() ? *first : search.trials.at(0);
  console.error(fmt::format("every trial failed; trial {}: {}", shown.number, shown.reason));
  return has_run(shown) ? exit_no_optimum : exit_bad_input;
}

}  // namespace

int execute(const TuneCommand& command) {
  Training training(command.fit, DataUse::saved, [&](const Manifest& manifest) {
    const int64_t threads = threads_of(command.fit.session);
    return command.shard_paths.empty() ? workload_of_search(command.tune, manifest, threads)
                                       : workload_of_fit(command.fit.fit, manifest, threads);
  });
  Feed& feed = training.session().feed();
  Console& console = training.session().console();
  TuneOptions options = command.tune;
  options.complete = [&](FitOptions& own) { training.complete(own); };
  Search search = command.search;
  FitOptions masked;
  training.complete(masked);
  search.data_digest = digest_with_mask(masked, feed.digest());
  const SearchStore store(command);
  for (const std::string& path : command.shard_paths) protect_input(path, command.fit.output);
  check_shards(command, search.data_digest, feed, console);
  if (command.shard_paths.empty()) {
    training.protect_inputs_from(store.path());
    store.resume(search, feed, console);
    console.say(search_plan(search));
    run_search(
        feed, training.evaluator(), options, search, [&] { store.save(search); }, console);
  }

  const Trial* chosen = command.is_shard ? nullptr : search.choose(search.pick);
  if (chosen != nullptr) search.chosen = chosen->number;
  if (training.prints_text()) console.print(search_summary(search));
  for (const std::string& warning : search_warnings(search, options.target_score))
    console.warn(warning);
  if (command.is_shard) return conclude_shard(command, training, search);
  if (chosen == nullptr) {
    store.discard();
    return report_no_winner(search, console);
  }
  const FitOptions own = prepare_refit(feed, options, search);
  training.warn_before(own);
  FitResult result = fit(feed, training.evaluator(), own, console);
  result.model.search = std::move(search);
  const int code = training.conclude(result, own);
  store.discard();
  return code;
}

}  // namespace glmfeed
