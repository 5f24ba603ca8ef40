#include "api/field_table.hpp"

#include "api/feed_plan.hpp"
#include "api/grid.hpp"
#include "api/syntax.hpp"
#include "api/table_output.hpp"
#include "producer/formats/registry.hpp"
#include "trainer/backend/device/choice.hpp"
#include "trainer/predict/predictions.hpp"
#include "trainer/tune/tune.hpp"

namespace glmfeed::api {
namespace {

using syntax::choice;
using syntax::count;
using syntax::duration;
using syntax::positive;

constexpr int64_t max_threads = 1024;
// Each version in flight takes the memory of the coefficients and of their sums.
constexpr int64_t max_staleness = 256;
constexpr FieldTraits with_commas{.is_comma_separated = true};
// For fields that may change on a resume, such as the paths of files that the data's digest covers.
constexpr FieldTraits only_recorded{.effect = Effect::recorded};

class Table {
 public:
  // For the fields that follow.
  void group(std::string_view heading, Effect effect = Effect::none) {
    group_ = heading;
    effect_ = effect;
  }

  // A {} in `help` stands for the default.
  void add(std::string_view name, Field::Member member, Syntax syntax, std::string help,
           FieldTraits traits = {}) {
    if (const size_t at = help.find("{}"); at != std::string::npos)
      help.replace(at, 2, traits.default_value);
    if (!syntax.choices.empty()) help += ": " + syntax.choices;
    traits.effect = traits.effect.value_or(effect_);
    fields.push_back({name, member, std::move(syntax), std::move(help), traits, group_});
  }

  FieldList fields;

 private:
  std::string_view group_ = "Options";
  Effect effect_ = Effect::none;
};

void add_source_fields(Table& t, DataSpec& s) {
  t.add("data", &s.data, {"DATA"},
        "Files, folders, globs or URLs of npy, Zarr, CSV, Parquet or LIBSVM; "
        "synthetic:rows=N,cols=P[,family=F][,seed=S]; or external: for glmfeed.serve",
        {.is_required = true, .is_positional = true});
  t.group("Data", Effect::search);
  t.add("target", &s.target, {"COL[,COL]"},
        "The target columns of a table, or the target units of spikes", with_commas);
  t.add("labels", &s.labels, {"ARRAY"}, "The target of an array; 2-d for many outputs",
        only_recorded);
  t.add("features", &s.features, {"COL[,COL]"}, "The feature columns (default: all others)",
        with_commas);
  t.add("weight", &s.weight, {"COL|ARRAY"}, "Each row's weight");
  t.add("offset", &s.offset, {"COL|ARRAY"}, "Added to each row's linear predictor");
  t.add("exposure", &s.exposure, {"COL|ARRAY"}, "The same with its logarithm");
  t.add("na_values", &s.na_values, {"A[,B]"},
        "Further marks of a missing value, such as *** or -9999", with_commas);
  t.add("live_files", &s.live_files, {},
        "The files named are the live ones of a Delta or Iceberg table");
  t.add("format", &s.format, choice(producer::file_format_names()),
        "Instead of the guess from the name");
  t.group("CSV files", Effect::search);
  t.add("delimiter", &s.delimiter, syntax::delimiter(),
        "Between cells (default: found from the file)");
  t.add("decimal", &s.decimal, syntax::word("CHAR", ". or ,", {".", ","}),
        "The decimal mark (default: found from the file)");
  t.add("skip_rows", &s.skip_rows, count(0),
        "The lines above the header (default: found from the file)");
  t.add("skip_footer", &s.skip_footer, count(0), "The lines below the last row, such as totals");
  t.add("units_row", &s.units_row, {}, "Leave out the line below the header");
  t.add("quotes", &s.quotes, choice<data::Quotes>(),
        "How a cell holds a quote (default: found from each cell)");
}

void add_recording_fields(Table& t, DataSpec& s) {
  t.group(spike_group, Effect::search);
  t.add("spikes", &s.spikes, {}, "DATA is spike times: a table of time,unit, NWB or phy folders");
  t.add("intervals", &s.intervals, {"FILE"},
        "A table of start,end, or FILE.nwb#TABLE (default: all observed time)", only_recorded);
  t.add("covariates", &s.covariates, {"FILE"},
        "A table of time and further features, or FILE.nwb[#SERIES,...]", only_recorded);
  t.add("sample_rate", &s.sample_rate, positive("HZ"), "Of a phy folder (default: from params.py)");
}

// How a recording becomes rows.
void add_binning_fields(Table& t, DataSpec& s) {
  t.add("bin", &s.bin, duration(), "The width of a bin, such as 0.1ms");
  t.add("history", &s.history, duration(),
        "How far back spikes count, in whole bins; 0 for no couplings", {.axis = 14});
  t.add("basis", &s.basis, {"KIND:K"},
        fmt::format("raised-cosine-log, raised-cosine-linear or bspline (default {})", usual_basis),
        {.axis = 13});
  t.add("units", &s.units, {"IDS"}, "The source units, such as 3,10-19 or imec0:3 (default: all)",
        with_commas);
  t.add("quality", &s.quality, {"LABELS"},
        "Only units so labelled, or all (default: all but noise)", with_commas);
  t.add("covariate_basis", &s.covariate_basis, {"[COL=]KIND:K"},
        "Take a covariate's history, not its value (no COL: of all)");
  t.add("covariate_history", &s.covariate_history, duration(), "For those (default: [[history]])");
  t.add("covariate_lag_zero", &s.covariate_lag_zero, {},
        "Start those at the bin itself, not the one before");
  t.add("resample", &s.resample, choice<data::Resampling>(), "Covariates between their samples");
}

Table data_table(DataSpec& s) {
  Table t;
  add_source_fields(t, s);
  t.group("Data", Effect::search);
  t.add("exclude", &s.exclude, {"COL[,COL]"}, "Columns that are no features", with_commas);
  t.add("categorical", &s.categorical, {"COL[,COL]"},
        "Columns of levels, beside those that hold words", with_commas);
  t.add("keep_all_levels", &s.keep_all_levels, {},
        "Give the first level a coefficient too, as a penalty allows");
  add_recording_fields(t, s);
  add_binning_fields(t, s);
  return t;
}

void add_formula_field(Table& t, Text& formula) {
  t.group("Data", Effect::search);
  t.add("formula", &formula, {"'Y ~ TERMS'"},
        "The model as in R, such as 'n ~ region * sex + s(age) + offset(log(years))'");
}

void add_patch_fields(Table& t, PatchSpec& s) {
  t.group("Patches");
  t.add("variables", &s.variables, {"NAME[,NAME]"},
        "Arrays of a Zarr group (default: all, or all with a windowed dimension)", with_commas);
  t.add("window", &s.window, syntax::steps(),
        "A row is a window of so many steps, such as time=4,lat=16", with_commas);
  t.add("stride", &s.stride, syntax::steps(), "From one window to the next (default: the window)",
        with_commas);
  t.add("patch_memory", &s.patch_memory, syntax::size(64 * kibibyte),
        "For decoded chunks (default: 512MiB, or up to 8GiB to decode each once)");
}

void add_metrics_field(Table& t, Text& metrics) {
  t.add("metrics", &metrics, {"HOST:PORT"}, "Serve /metrics, /healthz and /readyz");
}

// Leaves "Output" as the current group, for the fields that follow.
void add_feed_fields(Table& t, DataSpec& s) {
  t.group("Feed");
  t.add("producers", &s.producers, count(0, max_threads),
        "Run producers as N local processes (default: as threads)");
  t.add("listen", &s.listen, {"ADDRESS"}, "Wait for producers at tcp://HOST:PORT or ipc://PATH",
        {.excludes = "producers"});
  t.add("min_producers", &s.min_producers, count(1),
        "Start once this many have joined (default {})", {"1"});
  t.add("wait", &s.wait, duration(), "Give up after this long without them (default {})",
        {"10min"});
  t.add("keys", &s.keys, {"DIR"}, "Encrypt, and admit only the producers that this folder lists");
  t.add("sealed_port", &s.sealed_port, count(1, 65535),
        "With [[keys]], a third port for faster encryption (default: any free one)");
  t.add("insecure", &s.insecure, {}, "Admit anyone: other users, and other hosts",
        {.excludes = "keys"});
  t.add("transport", &s.transport, choice<Transport>(), "Between processes", {"auto"});
  t.add("compress", &s.compress, choice<Compression>(), "For slow links", {"none"});
  t.add("checksum", &s.checksum, {}, "Have a batch that arrives damaged sent again");
  t.add("prefetch", &s.prefetch, count(1, wire::max_prefetch),
        "Batches in flight, over all producers (default: 2 a worker, or more if they are small)");
  t.add("batch_rows", &s.batch_rows, count(1), "Rows in a batch");
  t.add("batch_bytes", &s.batch_bytes, syntax::size(1), "Bytes in a batch (default 8MiB)",
        {.excludes = "batch_rows"});
  t.add("threads", &s.threads, count(1, max_threads),
        "Threads to compute with (default: one a core)");
  t.group("Output");
  t.add("quiet", &s.quiet, {}, "Show no progress or summary, only warnings and errors");
  add_metrics_field(t, s.metrics);
}

void add_model_fields(Table& t, FitSpec& s) {
  t.group("Model", Effect::search);
  t.add("family", &s.family, choice<trainer::Family>(), "Default gaussian, or poisson for spikes");
  t.add("link", &s.link, syntax::link(),
        "Default identity for gaussian, logit for binomial, else log");
  t.add("power", &s.power, syntax::real("P", "from 1 to 10, or 0", trainer::is_tweedie_power),
        "Of the mean in a tweedie's variance (default 1.5)", {.axis = 2});
  t.add("theta", &s.theta, positive("T"),
        "A negative-binomial's variance is mu + mu^2/theta (default: estimated)", {.axis = 3});
  t.add("alpha", &s.alpha, syntax::non_negative("A"), "The strength of the penalty (default {})",
        {.default_value = "0", .axis = 0});
  t.add("l1_ratio", &s.l1_ratio, syntax::share("R"),
        "Its share of lasso: 0 is ridge (default), 1 is lasso", {.axis = 1});
  t.add("output_penalties", &s.output_penalties, syntax::output_penalty(),
        "An alpha and l1-ratio for one output; repeat it for more");
  t.add("group_lasso", &s.group_lasso, {},
        "A lasso that keeps or drops each category or source whole ([[l1_ratio]] defaults to 1)");
  t.add("standardize", &s.standardize, {}, "Penalize each feature as if it had a variance of 1");
  t.add("penalty_factor", &s.penalty_factor, syntax::penalty_factor(),
        "Multiply the penalty of a term or feature; repeat it for more");
  t.add("bounds", &s.bounds, syntax::bounds(),
        "Keep the coefficients of a term or feature within these; repeat it for more");
  t.add("no_intercept", &s.no_intercept, {}, "Fit no intercept");
  t.add("std_errors", &s.std_errors, {}, "Add standard errors, tests, dispersion and AIC",
        {.effect = Effect::fit});
  t.add("robust", &s.robust, {}, "The same with robust (HC0) standard errors",
        {.effect = Effect::fit});
  t.add("cluster", &s.cluster, {"COL[,COL]"}, "The same with errors clustered in one way or two",
        with_commas);
  t.add("dispersion", &s.dispersion, syntax::choice({"estimate"}),
        "The same with Pearson's dispersion, also for counts");
  t.add("bootstrap", &s.bootstrap, count(2, 100'000), "The same from N refits under random weights",
        {.effect = Effect::recorded});
  t.add("drop_separated", &s.drop_separated, {}, "Fit the rows that are not separated",
        {.effect = Effect::fit});
  t.add("no_diagnostics", &s.no_diagnostics, {},
        "Skip the sweep that tallies actual against expected values", {.effect = Effect::none});
  t.add("diagnostics", &s.diagnostics, {}, "Make that sweep for arrays too",
        {.effect = Effect::none, .excludes = "no_diagnostics"});
}

void add_solver_fields(Table& t, FitSpec& s) {
  constexpr int64_t max_cards = 64;
  t.group("Solver", Effect::search);
  t.add("solver", &s.solver, choice<trainer::Method>(), "The method", {"auto"});
  t.add("tol", &s.tol, positive("T"), "The relative objective gap to reach (default {})", {"1e-8"});
  t.add("max_passes", &s.max_passes, count(1),
        "Stop after this many (default 1000; stochastic solvers 20 or 200)", {.axis = 11});
  t.add("seed", &s.seed, syntax::seed(), "Picks the sample that a fit starts from, and the shuffle",
        {"0"});
  t.add("device", &s.device, choice<trainer::Device>(), "The back end",
        {.default_value = "auto", .effect = Effect::recorded});
  t.add("cards", &s.cards, count(1, max_cards), "GPUs to share the batches among (default 1)",
        {.effect = Effect::recorded});
  t.add("compute", &s.compute, choice<trainer::Placement>(), "Where the sums over rows are taken",
        {.default_value = "trainer", .effect = Effect::fit});
}

void add_stochastic_fields(Table& t, FitSpec& s) {
  t.group(stochastic_group, Effect::search);
  t.add("step", &s.step, positive("S"),
        "The first step, on the columns' own scale (default: from the data)", {.axis = 4});
  t.add("momentum", &s.momentum,
        syntax::real("B", "from 0 to below 1", [](double b) { return b >= 0 && b < 1; }),
        "(default: 0 or 0.9, from the data)", {.axis = 5});
  t.add("minibatch", &s.minibatch, count(1), "Rows in an update (default: from the data's shape)",
        {.axis = 12});
  t.add("schedule", &s.schedule, choice<trainer::Decay>(),
        "How steps shrink (default sqrt, or constant for svrg)", {.axis = 7});
  t.add("shift", &s.shift, positive("T"), "The schedule's shift, in updates", {.axis = 6});
  t.add("no_average", &s.no_average, {}, "Keep the last coefficients, not their average");
  t.add("top_k", &s.top_k, count(1),
        "Use only the N largest entries of each step or returned gradient", {.axis = 8});
  t.add("random_k", &s.random_k, count(1), "The same with N random ones", {.axis = 9});
  t.add("no_memory", &s.no_memory, {}, "Drop the other entries instead of keeping them");
  t.add("staleness", &s.staleness, count(0, max_staleness),
        "Let producers work on coefficients that are N updates old (default {})",
        {.default_value = "0", .axis = 10});
  t.add("target_loss", &s.target_loss, syntax::non_negative("L"),
        "Stop once the objective is this low");
  t.add("validation", &s.validation, {"DATA"}, "Rows to score after each pass");
  t.add("validation_labels", &s.validation_labels, {"ARRAY"}, "Their target, for arrays");
  t.add("validation_intervals", &s.validation_intervals, {"FILE"},
        "For spikes: their intervals, by default of the same recording");
  t.add("patience", &s.patience, count(1),
        "Stop after N passes with no better validation loss, and keep the best");
}

// What a fit and a search have in common.
Table training_table(FitSpec& s) {
  Table t = data_table(s);
  t.add("mask", &s.mask, {"FILE"},
        "The allowed couplings: a CSV of source,target, or an npy matrix");
  add_formula_field(t, s.formula);
  t.add("missing", &s.missing,
        syntax::word("NAME", "drop, error or impute", {"drop", "error", "impute"}),
        "A row with a missing value: drop (default), error or impute", {"drop"});
  add_model_fields(t, s);
  add_solver_fields(t, s);
  add_stochastic_fields(t, s);
  add_feed_fields(t, s);
  t.group("Feed");
  t.add("cache", &s.cache, syntax::size(0),
        "Keep batches for later passes (default: half of the memory; 0: none)");
  t.group("Output");
  t.add("output", &s.output, {"MODEL.json"}, "The model file");
  t.add("checkpoint", &s.checkpoint, {"FILE"}, "Keep progress here, and resume from it");
  return t;
}

}  // namespace

FieldList fields_of(DataSpec& spec) {
  Table t = data_table(spec);
  add_feed_fields(t, spec);
  return std::move(t.fields);
}

FieldList fields_of(FitSpec& spec) {
  Table t = training_table(spec);
  t.add("checkpoint_every", &spec.checkpoint_every, duration(), "Also within a pass (default {})",
        {"10s"});
  return std::move(t.fields);
}

FieldList fields_of(TuneSpec& spec) {
  Table t = training_table(spec);
  t.group("Search", Effect::search);
  t.add("grid", &spec.grid, {"NAME=VALUES"},
        fmt::format("V1,V2,... or LOW..HIGH[:log][:N], of {} (default: alpha=auto:20)",
                    axis_names(t.fields)));
  t.add("trials", &spec.trials, count(1, trainer::max_trials),
        "Draw N settings from the grid at random");
  t.add("folds", &spec.folds, count(2, trainer::max_folds), "(default 5)");
  t.add("fold_by", &spec.fold_by, {"KIND|COL"},
        "random (default), stratified, block (default for spikes), forward, or a column of groups");
  t.add("metric", &spec.metric, choice<trainer::Metric>(),
        "Default deviance, or log-loss if the power or theta varies");
  t.add("pick", &spec.pick, choice<trainer::Pick>(),
        "The best, or the simplest within a standard error",
        {.default_value = "best", .effect = Effect::recorded});
  t.add("per_unit", &spec.per_unit, {}, "Choose a penalty for each unit or other output");
  t.add("prune", &spec.prune, {}, "Stop hopeless trials early", only_recorded);
  t.add("target_score", &spec.target_score,
        syntax::real("S", "", [](double /*score*/) { return true; }),
        "End once a trial scores this well", only_recorded);
  t.group("Sharing the work");
  t.add("trials_at_once", &spec.trials_at_once, count(1, trainer::max_trials),
        "(default: as many as fit in a quarter of the memory)");
  t.add("shard", &spec.shard, syntax::shard(), "Run a share, and write its trials to [[output]]");
  t.add("merge", &spec.merge, {}, "Join the shards' .json files among DATA, and fit the best",
        {.excludes = "shard"});
  return std::move(t.fields);
}

FieldList fields_of(PredictSpec& spec) {
  Table t;
  add_source_fields(t, spec);
  add_recording_fields(t, spec);
  t.add("hertz", &spec.hertz, {}, "Write spikes a second, not a bin");
  t.group("");  // The model settles these, so they may only repeat it.
  add_binning_fields(t, spec);
  add_feed_fields(t, spec);
  t.add("output", &spec.output, {"OUT.csv|OUT.npy|OUT.parquet"},
        "The mean response of each row (default: scores alone)");
  t.add("output_format", &spec.output_format, choice<TableFormat>(),
        "Instead of the one that [[output]] ends in");
  t.add("keep", &spec.keep, {"COL[,COL]"}, "Copy these columns to the output", with_commas);
  t.add("interval", &spec.interval, {}, "Add the 95% interval of each mean");
  t.add("unseen", &spec.unseen, choice<data::Unseen>(), "For a level that the fit has not seen",
        {"error"});
  t.add("diagnostics", &spec.diagnostics, {},
        "Add the Gini or AUC, and to the JSON actual against expected values");
  t.add("report", &spec.report, {"OUT.html"}, "Draw those diagnostics as a page");
  t.add("no_scores", &spec.no_scores, {}, "Ignore any target in the data");
  t.group("Feed");
  t.add("device", &spec.device, choice<trainer::Device>(), "The back end", {"auto"});
  return std::move(t.fields);
}

FieldList fields_of(ProfileSpec& spec) {
  Table t = data_table(spec);
  add_patch_fields(t, spec);
  t.group("Profile");
  t.add("shuffle", &spec.shuffle, {}, "Shuffle the rows, as a stream for training does");
  t.add("passes", &spec.passes, count(1), "Passes over the data (default 1)");
  t.add("seconds", &spec.seconds, duration(),
        "Go on for this long instead; in a sweep, for each setting");
  t.add("step_time", &spec.step_time, duration(),
        "Hold each batch this long, as a training step would", {"0"});
  t.add("delay", &spec.delay, duration(), "Slow each batch of the local [[producers]]", {"0"});
  t.group("Sweep");
  t.add("sweep", &spec.sweep, {}, "Try many settings, and recommend one", {.excludes = "passes"});
  const auto add_axis = [&](std::string_view name, Counts& values, Syntax one) {
    one.placeholder += ",...";
    t.add(name, &values, std::move(one), "Try these, instead of the default ones", with_commas);
  };
  add_axis("sweep_producers", spec.sweep_producers, count(1, max_threads));
  add_axis("sweep_batch_bytes", spec.sweep_batch_bytes, syntax::size(1));
  add_axis("sweep_batch_rows", spec.sweep_batch_rows, count(1));
  add_axis("sweep_prefetch", spec.sweep_prefetch, count(1, wire::max_prefetch));
  add_feed_fields(t, spec);
  t.add("output", &spec.output, {"RESULT.json"}, "Also save the JSON, which report can draw");
  return std::move(t.fields);
}

FieldList fields_of(InspectSpec& spec) {
  Table t = data_table(spec);
  add_formula_field(t, spec.formula);
  add_feed_fields(t, spec);
  t.add("output", &spec.output, {"OUT.npy"}, "Write the decoded features");
  return std::move(t.fields);
}

FieldList fields_of(StreamSpec& spec) {
  Table t = data_table(spec);
  add_feed_fields(t, spec);
  add_patch_fields(t, spec);
  t.group("Stream");
  t.add("missing", &spec.missing, choice<data::Missing>(),
        "A row with a missing value (default keep, or with [[max_missing]] drop)");
  t.add("max_missing", &spec.max_missing, syntax::share("SHARE"),
        "A patch counts as whole if no variable lacks more of its values");
  t.add("shuffle", &spec.shuffle, choice<data::Shuffling>(), "What each epoch reorders", {"none"});
  t.add("shuffle_window", &spec.shuffle_window, count(1, wire::max_prefetch),
        "The batches whose rows are shuffled together (default: by their size)");
  t.add("seed", &spec.seed, syntax::seed(), "With the epoch, it settles the shuffle", {"0"});
  t.add("rank", &spec.rank, count(0, wire::max_prefetch), "This stream's turn at the batches",
        {"0"});
  t.add("world_size", &spec.world_size, count(1, wire::max_prefetch), "The number of ranks", {"1"});
  t.add("drop_last", &spec.drop_last, {}, "Give all ranks the same number of full batches");
  t.add("pin_memory", &spec.pin_memory, {}, "Copy each batch to pinned memory, for a GPU");
  return std::move(t.fields);
}

FieldList fields_of(ServeSpec& spec) {
  Table t;
  t.add("connect", &spec.connect, {"ADDRESS"}, "The trainer's [[listen]] address",
        {.is_required = true});
  t.add("root", &spec.root, {"DIR|URL"},
        "Read only under these; a relative path is under the first (default: this folder)");
  t.add("stay", &spec.stay, {}, "Wait for the next run when one ends");
  t.add("delay", &spec.delay, duration(), "Slow each batch, for sizing and tests", {"0"});
  t.add("threads", &spec.threads, count(1, max_threads),
        "Batches made at once (default: one a core, or 1 with [[delay]])");
  t.add("cache", &spec.cache, syntax::size(0),
        "Keep batches for [[compute=producer]] (default: a quarter of the memory)");
  t.add("card", &spec.card, count(0, INT32_MAX),
        "The GPU for [[compute=producer]], counting round from 0 (default: the first)");
  t.add("quiet", &spec.quiet, {}, "Show only errors");
  t.add("keys", &spec.keys, {"DIR"},
        "Prove this producer and its trainer with the keys that keygen wrote");
  t.add("insecure", &spec.insecure, {}, "Serve a trainer of any user of this host",
        {.excludes = "keys"});
  add_metrics_field(t, spec.metrics);
  t.group("");
  t.add("parent", &spec.parent, count(1), "");
  return std::move(t.fields);
}

}  // namespace glmfeed::api
