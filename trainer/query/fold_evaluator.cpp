#include "trainer/query/fold_evaluator.hpp"

#include <numeric>
#include <unordered_map>

#include "base/parallel.hpp"

namespace glmfeed::trainer {
namespace {

// Each change of fold costs a sweep over the query's coefficients and ends with idle threads, so
// rows wait until they outweigh that.
int64_t most_waiting_bytes(const Query& query, int64_t threads) {
  return std::clamp(std::max(256 * query.features(), threads * 16 * mebibyte), 32 * mebibyte,
                    gibibyte);
}
// Events take few bytes, and a stop must still be prompt.
constexpr int64_t most_waiting_rows = int64_t{1} << 22U;

size_t hash_of(const QueryColumn& column) {
  const auto bytes = std::as_bytes(std::span(column.coefficients));
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

void FoldEvaluator::find_units(const Query& query) {
  units_.clear();
  std::unordered_map<int64_t, SoftmaxGroup> groups;
  for (const SoftmaxGroup& group : query.softmax_groups) groups[group.first] = group;
  const auto columns_of = [&](const Unit& unit) {
    return std::span(query.columns).subspan(unit.first, unit.count);
  };
  std::unordered_multimap<size_t, size_t> by_hash;
  for (int64_t first = 0; first < std::ssize(query.columns); first += units_.back().count) {
    Unit unit{first};
    if (const auto found = groups.find(first); found != groups.end()) {
      unit.count = unit.group.emplace(found->second).columns();
    }
    for (const QueryColumn& next : std::span(query.columns).subspan(first + unit.count)) {
      if (next.wanted != SumsWanted::product) break;
      ++unit.count;
    }
    const size_t hash = hash_of(query.columns[first + (unit.group ? unit.group->classes - 1 : 0)]);
    const auto [begin, end] = by_hash.equal_range(hash);
    const auto twin = std::find_if(begin, end, [&](const auto& other) {
      const Unit& earlier = units_[other.second];
      return (!takes_all_folds_ ||
              query.folds.choice(earlier.first) == query.folds.choice(first)) &&
             std::ranges::equal(columns_of(earlier), columns_of(unit));
    });
    unit.twin = (twin == end ? by_hash.emplace(hash, units_.size()) : twin)->second;
    units_.push_back(unit);
  }
}

void FoldEvaluator::begin(const Query& query) {
  query_.reset();
  if (!query.folds.assignment) return back_end_.begin(query);
  takes_all_folds_ =
      back_end_.numbers_rows() || (query.folds.tells_apart() && back_end_.tells_folds_apart(query));
  find_units(query_.emplace(query));
  sums_ = Sums::for_query(query);
  open_fold_.reset();
  waiting_.assign(sums_.folds.size(), {});
  waiting_bytes_ = waiting_rows_ = 0;
  if (back_end_.numbers_rows()) open(*query_, all_folds);
}

void FoldEvaluator::open(const Query& query, int32_t fold) {
  if (open_fold_ == fold) return;
  close();
  open_fold_ = fold;
  Query own{query.likelihood, query.rows, query.centre, {}, query.design, {}, query.is_for_loss};
  own.cross_tables = query.cross_tables;
  own.is_of_search = true;
  own.catalog = &catalog_;
  if (takes_all_folds_) own.folds.assignment = query.folds.assignment;
  places_.assign(query.columns.size(), -1);
  std::vector<int64_t> firsts(units_.size(), -1);  // In `own`, by twin.
  const auto take = [&](const Unit& unit) {
    int64_t& first = firsts[unit.twin];
    if (first < 0) {
      first = std::ssize(own.columns);
      if (unit.group) own.softmax_groups.emplace_back(*unit.group).first = first;
      const auto columns = query.columns.begin() + unit.first;
      own.columns.insert(own.columns.end(), columns, columns + unit.count);
      if (takes_all_folds_)
        own.folds.choices.resize(own.columns.size(), query.folds.choice(unit.first));
    }
    return first;
  };
  for (const Unit& unit : units_) {
    if (fold != all_folds && !query.folds.choice(unit.first).takes(fold)) continue;
    std::iota(&places_[unit.first], &places_[unit.first] + unit.count, take(unit));
  }
  if (own.columns.empty()) take(units_[0]);  // The rows must still be counted.
  back_end_.begin(own);
}

void FoldEvaluator::close() {
  const std::optional<int32_t> fold = std::exchange(open_fold_, std::nullopt);
  if (!fold) return;
  const Sums part = back_end_.finish();
  for (size_t c = 0; c < places_.size(); ++c) {
    if (places_[c] >= 0) sums_.columns[c].add(part.columns[places_[c]]);
  }
  sums_.rows += part.rows;
  sums_.weight += part.weight;
  if (*fold == all_folds) sums_.folds = part.folds;
  if (*fold == all_folds || sums_.folds.empty()) return;
  sums_.folds[*fold].rows += part.rows;
  sums_.folds[*fold].weight += part.weight;
}

void FoldEvaluator::flush(const Query& query) {
  for (int32_t fold = 0; fold < std::ssize(waiting_); ++fold) {
    for (std::shared_ptr<const data::Batch>& part : std::exchange(waiting_[fold], {})) {
      open(query, fold);
      back_end_.add(std::move(part));
    }
  }
  waiting_bytes_ = waiting_rows_ = 0;
}

void FoldEvaluator::add(std::shared_ptr<const data::Batch> batch) {
  if (passes_rows_on()) return back_end_.add(std::move(batch));
  const Query& query = *query_;
  if (takes_all_folds_) {
    open(query, all_folds);
    return back_end_.add(with_folds(batch, *query.folds.assignment, catalog_));
  }
  const std::vector<FoldRun> runs = waiting_.empty()
                                        ? std::vector<FoldRun>(1)
                                        : fold_runs(*batch, *query.folds.assignment, catalog_);
  if (runs.empty()) return;
  if (std::ranges::count(runs, runs[0].fold, &FoldRun::fold) == std::ssize(runs)) {
    open(query, runs[0].fold);
    const auto whole = std::make_shared<data::Batch>(*batch);
    whole->slice = {};  // So that no back end keeps it.
    return back_end_.add(data::holding(whole, std::move(batch)));
  }
  const bool is_large = batch->bytes() > data::block_bytes;
  for_each_index(waiting_.size(), is_large ? threads_ : 1, [&](size_t fold) {
    auto part = rows_in(*batch, runs, FoldChoice::only(static_cast<int32_t>(fold)),
                        catalog_.manifest().basis.lags);
    if (!part->blocks.empty()) waiting_[fold].push_back(std::move(part));
  });
  waiting_bytes_ += batch->bytes();
  waiting_rows_ += batch->rows();
  batch.reset();
  if (query.folds.assignment->kind == FoldKind::block ||
      query.folds.assignment->kind == FoldKind::forward ||
      waiting_bytes_ >= most_waiting_bytes(query, threads_) || waiting_rows_ >= most_waiting_rows) {
    flush(query);
  }
}

Sums FoldEvaluator::finish() {
  if (!query_) return back_end_.finish();
  flush(*query_);
  close();
  return std::move(sums_);
}

}  // namespace glmfeed::trainer
