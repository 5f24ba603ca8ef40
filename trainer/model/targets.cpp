#include "trainer/model/targets.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

bool within_unit_interval(const SampleStatistics::Target& target) {
  return target.least >= 0 && target.most <= 1;
}

// Numbers from 0 to 1 are proportions. Two others are labels, of which the larger is the positive
// one.
Coding binomial_coding(const SampleStatistics::Target& target) {
  const std::vector<double>& values = target.values;
  if (within_unit_interval(target)) return {};
  if (values.size() == 1) return values[0] == -1 ? Coding{-1, 1} : Coding{};
  return {std::min(values[0], values[1]), std::max(values[0], values[1])};
}

bool is_fraction(double value) { return value * (1 - value) > 0; }

// Throws `fault(column, value)` at the first value of a tensor that passes neither the quick
// test `is_plain(value)` nor `good(column, value)`.
void check_values(const data::Batch& batch, std::string_view name, const data::Catalog& catalog,
                  const auto& is_plain, const auto& good, const auto& fault) {
  const int tensor = data::find_tensor(batch.schema, name);
  if (tensor < 0) return;
  const int64_t columns = batch.schema[tensor].columns();
  int64_t row = 0;
  for (const data::Block& block : batch.blocks) {
    const Bytes converted = block.tensors[tensor].float64_values();
    if (std::ranges::all_of(converted.as<double>(), is_plain)) {
      row += block.rows;
      continue;
    }
    const double* value = converted.as<double>().data();
    for (const int64_t end = row + block.rows; row < end; ++row) {
      for (int64_t column = 0; column < columns; ++column, ++value) {
        if (is_plain(*value) || good(column, *value)) continue;
        throw input_error("{}: {}", catalog.name_cell(batch, tensor, row, column),
                          fault(column, *value));
      }
    }
  }
}

}  // namespace

int64_t count_targets(const data::Manifest& manifest) {
  const int y = data::find_tensor(manifest.schema, data::targets_name);
  return y < 0 ? 0 : manifest.schema[y].columns();
}

bool is_conclusive(Family family, const SampleStatistics::Target& target) {
  if (target.values.empty()) return false;
  const Likelihood likelihood(family);
  if (likelihood.allows_negative() || likelihood.response() == Response::classes) return true;
  if (likelihood.is_proportion()) return target.values.size() > 1;
  return target.least != 0 || target.most != 0;
}

std::span<const std::string> target_levels(const std::vector<data::Input>& inputs, int64_t target) {
  const data::Input* input = data::find_input(inputs, data::targets_name, target);
  return input == nullptr ? std::span<const std::string>() : input->levels;
}

Targets::Targets(Likelihood likelihood, const data::Catalog& catalog)
    : likelihood_(likelihood),
      response_(likelihood.response()),
      allows_zero_(likelihood.allows_zero()),
      catalog_(catalog) {
  const data::Manifest& manifest = catalog.manifest();
  const int64_t count = count_targets(manifest);
  if (response_ == Response::classes) {
    if (count == 1) return;
    throw input_error("{}: a multinomial model takes one target that names the class, not {}",
                      manifest.files[0].path, count);
  }
  int64_t target = 0;
  for (const data::Input& input : manifest.sent_inputs()) {
    if (input.role != data::Role::target) continue;
    const auto& levels = input.levels;
    if (levels.size() > (response_ == Response::proportions ? 2 : 0)) {
      throw input_error(
          "{} holds the labels {}; give [[family={}]]", name(target),
          some_of(std::ssize(levels), 5, [&](int64_t i) { return '"' + levels[i] + '"'; }),
          levels.size() > 2 ? "multinomial" : "binomial");
    }
    ++target;
  }
}

void Targets::choose_codings(const SampleStatistics& statistics) {
  if (response_ != Response::proportions) return;
  for (const SampleStatistics::Target& target : statistics.targets()) {
    codings_.push_back(binomial_coding(target));
    has_proportions_ = has_proportions_ || (within_unit_interval(target) &&
                                            std::ranges::any_of(target.values, is_fraction));
  }
}

void Targets::choose_classes(const Histogram& all_rows) {
  if (all_rows.size() > max_classes) {
    throw input_error("{} has over {} values, which is the limit on classes", name(0), max_classes);
  }
  for (const Histogram::Bin& bin : all_rows.bins()) classes_.push_back(bin.value);
  if (classes_.size() > 1) return;
  throw input_error("{} is {} in every row, so there is only one class", name(0),
                    spelling(0, classes_.at(0)));
}

void Targets::take(std::vector<Coding> codings, std::vector<double> classes) {
  codings_ = std::move(codings);
  classes_ = std::move(classes);
}

std::string Targets::name(int64_t target) const {
  const data::Manifest& manifest = catalog_.manifest();
  if (!manifest.target_names.empty()) {
    return fmt::format("{}: the target \"{}\"", manifest.files[0].path,
                       printable(manifest.target_names[target], 200));
  }
  const std::string& path =
      (manifest.label_files.empty() ? manifest.files : manifest.label_files)[0].path;
  return count_targets(manifest) == 1 ? fmt::format("{}: the target", path)
                                      : fmt::format("{}: column {} of the target", path, target);
}

std::string Targets::spelling(int64_t target, double stored) const {
  const auto levels = target_levels(catalog_.manifest().sent_inputs(), target);
  const bool is_level = stored >= 0 && stored < static_cast<double>(levels.size());
  return is_level ? levels[static_cast<size_t>(stored)] : fmt::format("{}", stored);
}

[[gnu::always_inline]] inline bool Targets::accepts(int64_t target, double value) {
  switch (response_) {
    case Response::classes:
      return classes_.empty() || std::ranges::binary_search(classes_, value);
    case Response::continuous:
    case Response::counts:
      return allows_zero_ ? value >= 0 : value > 0;
    case Response::proportions:
      break;
  }
  if (codings_.empty()) return true;
  const Coding& own = codings_[target];
  if ((value - own.low) * (value - own.high) == 0) return true;  // One branch for both labels.
  if (own != Coding{} || !is_fraction(value)) return false;
  has_proportions_ = true;
  return true;
}

std::string Targets::fault(int64_t target, double value) const {
  const std::string_view family = name_of(likelihood_.family);
  if (response_ == Response::classes) {
    return fmt::format("{} is none of the model's classes", printable(spelling(target, value), 40));
  }
  if (response_ == Response::proportions) {
    return fmt::format(
        "{} is neither {} nor {}, but a binomial target has two values, or proportions from 0 to "
        "1; for more classes give [[family=multinomial]]",
        value, coding(target).low, coding(target).high);
  }
  if (allows_zero_) {
    return fmt::format("{} is negative, but a {} target is 0 or more", value, family);
  }
  return fmt::format("{} is not above 0, as the target of this {} family must be{}", value, family,
                     value == 0 ? "; [[family=tweedie]] [[power=1.5]] allows zeros" : "");
}

void Targets::check(const data::Batch& batch) {
  if (catalog_.manifest().is_recording()) return;
  const auto check_positive = [&](std::string_view name, const auto& fault_of) {
    check_values(
        batch, name, catalog_, [](double value) { return value > 0; },
        [](int64_t /*column*/, double /*value*/) { return false; },
        [&](int64_t /*column*/, double value) { return fault_of(value); });
  };
  check_positive(data::weights_name, [](double value) {
    return fmt::format("the weight {} is {}", value,
                       value < 0 ? "negative" : "left in by a producer");
  });
  check_positive(data::exposures_name, [](double value) {
    return fmt::format(
        "the exposure {} is not above 0, so it has no logarithm; remove such rows, or give them a "
        "[[weight]] of 0",
        value);
  });
  if (likelihood_.allows_negative()) return;
  const auto check_targets = [&](const auto& is_plain) {
    check_values(
        batch, data::targets_name, catalog_, is_plain,
        [&](int64_t target, double value) { return accepts(target, value); },
        [&](int64_t target, double value) { return fault(target, value); });
  };
  if (codings_.size() == 1) {
    check_targets([own = codings_[0]](double y) { return (y - own.low) * (y - own.high) == 0; });
  } else if (response_ == Response::counts && allows_zero_) {
    check_targets([](double y) { return y >= 0; });
  } else {
    check_targets([](double /*y*/) { return false; });
  }
}

}  // namespace glmfeed::trainer
