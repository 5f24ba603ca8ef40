// Session::tune: runs a search or a shard of one, or merges shards, and fits the chosen setting.
#include "api/expected_work.hpp"
#include "api/search_store.hpp"
#include "api/spelling.hpp"
#include "api/training.hpp"
#include "report/json_report.hpp"
#include "report/search_summary.hpp"

namespace glmfeed::api {
namespace {

// Files hold the reasons as the caller reads them. A trial from a file may have been spelled for
// another client, so the reason for a refused setting is taken from the plan.
trainer::Search with_spelled_reasons(trainer::Search search, const TunePlan& plan,
                                     const Reporter& reporter) {
  for (trainer::Trial& trial : search.trials) {
    const trainer::Candidate& planned = plan.options.candidates.at(trial.number);
    trial.reason = reporter.spelled(planned.is_valid() ? trial.reason : planned.trial.reason);
  }
  return search;
}

FitResult conclude_shard(Training& training, const trainer::Search& search,
                         const std::string& output, Spelling spelling) {
  training.write_output([&] { return trainer::to_json(search); });
  const std::string merge = spelling == Spelling::flags
                                ? "glmfeed tune [[merge]] SHARD.json... [[output=MODEL.json]]"
                                : "tune and [[merge]]";
  const trainer::Feed& feed = training.feed();
  return {
      .report = {fmt::format("shard {}/{} is in {}; join all with: {}", search.shard.index,
                             search.shard.count, output, spelled(merge, spelling)),
                 report::json_report(search, trainer::Throughput::since(feed.started(), feed))}};
}

FitResult without_winner(const trainer::Search& search) {
  const auto has_run = [](const trainer::Trial& trial) { return trial.seconds > 0; };
  const auto first = std::ranges::find_if(search.trials, has_run);
  const trainer::Trial& shown = first != search.trials.end() ? *first : search.trials.at(0);
  const std::string failure =
      fmt::format("every trial failed; trial {}: {}", shown.number, shown.reason);
  if (!has_run(shown)) throw input_error("{}", failure);
  return {.failure = failure};
}

FitResult run_tune(const Session& session, const TunePlan& plan) {
  const FitSpec& spec = plan.fit.spec;
  const bool merges = !plan.shard_paths.empty();
  SearchStore store(plan);
  Training training(session, plan.fit, [&](const data::Manifest& manifest) {
    return merges ? workload_of_fit(plan.fit.options, manifest, threads_of(spec))
                  : workload_of_search(plan.options, manifest, threads_of(spec));
  });
  trainer::Feed& feed = training.feed();
  Reporter& reporter = training.reporter();
  trainer::TuneOptions options = plan.options;
  options.complete = [&](trainer::FitOptions& own) { training.complete(own); };
  trainer::Search search = plan.search;
  trainer::FitOptions masked;
  training.complete(masked);
  search.data_digest = trainer::digest_with_mask(masked, feed.digest());
  const std::string output = spec.output.value_or("");
  for (const std::string& path : plan.shard_paths) protect_input(path, output);
  check_shards(plan, search.data_digest, feed, reporter);
  if (!merges) {
    training.protect_inputs_from(store.path());
    store.protect_shard(search, feed, reporter);
    store.resume(search, feed, reporter);
    reporter.log(report::search_plan(search));
    const auto save = [&] {
      store.protect_shard(search, feed, reporter);
      if (!store.path().empty()) store.save(with_spelled_reasons(search, plan, reporter));
    };
    trainer::run_search(feed, training.evaluator(), options, search, save, reporter);
  }
  search = with_spelled_reasons(std::move(search), plan, reporter);

  const trainer::Trial* chosen = plan.is_shard ? nullptr : search.choose(search.pick);
  if (chosen != nullptr) search.chosen = chosen->number;
  if (!spec.quiet && session.observer().wants_tables())
    session.observer().table(report::search_summary(search));
  for (const std::string& warning : report::search_warnings(search, options.target_score))
    reporter.warn(warning);
  store.protect_shard(search, feed, reporter);
  if (plan.is_shard) return conclude_shard(training, search, output, session.options().spelling);
  if (chosen == nullptr) {
    store.discard();
    return without_winner(search);
  }
  const trainer::FitOptions refit =
      trainer::prepare_refit(feed, training.evaluator(), options, search);
  FitResult result = training.fit(refit, std::move(search));
  store.discard();
  return result;
}

}  // namespace

FitResult Session::tune(const TuneSpec& spec) const {
  return with_public_errors(options_.spelling, [&] { return run_tune(*this, plan_tune(spec)); });
}

}  // namespace glmfeed::api
