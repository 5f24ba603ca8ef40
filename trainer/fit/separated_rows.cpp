#include "trainer/fit/separated_rows.hpp"

#include <algorithm>

#include "data/row_numbers.hpp"
#include "trainer/family/scalar_math.hpp"
#include "trainer/fit/level_graph.hpp"
#include "trainer/model/row_responses.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {
namespace {

void commit(data::LeftOutRows rows, int64_t rows_left, Passes& passes) {
  if (rows_left > 0 || rows.count() == 0) return passes.leave_out(std::move(rows));
  throw input_error(
      "{}: no row is left to fit, since {} are separated and {} are alone in an absorbed level",
      passes.catalog().manifest().files[0].path, rows.separated, rows.singletons);
}

// Each level of each screened term has a slot. A row goes as a list of integers: first
// 4 * its number + its runaway sign + 1, and then its slot in each term.
class LevelCounts {
 public:
  LevelCounts(const LevelScreen& screen, Passes& passes) : screen_(screen), passes_(passes) {
    const std::vector<design::TermColumns> places = design::columns_of(screen.design);
    for (size_t t = 0; const design::Term& term : screen.design.terms()) {
      const design::TermColumns& place = places[t++];
      if (!term.is_absorbed &&
          !(screen.takes_categories && can_separate_ && term.is_category() && !term.is_random))
        continue;
      if (!term.is_absorbed) first_absorbed_slot_ += term.levels;
      terms_.push_back({&term, place, std::ssize(counts_)});
      counts_.resize(counts_.size() + term.levels);
    }
  }

  void run() {
    if (terms_.empty()) return;
    do {
      leave_out_levels();
    } while (leave_out_links());
    commit(std::move(left_out_), rows_left_, passes_);
  }

 private:
  struct Screened {
    const design::Term* term;
    design::TermColumns place;
    int64_t first_slot;
  };

  struct Count {
    int64_t rows = 0;
    int64_t signs = 0;  // The sum of their runaway signs.
  };

  // The graph of two terms, by their places in a row.
  struct Link {
    size_t first;
    size_t second;
    LevelGraph graph;
  };

  void leave_out_levels() {
    lone_rows_.clear();
    count({});
    for (bool is_first = true;; is_first = false) {
      const std::vector<bool> separated = separated_slots();
      const auto is_single = [](const Count& own) { return own.rows == 1; };
      if (std::ranges::count(separated, true) == 0 &&
          !(is_first &&
            std::any_of(counts_.begin() + first_absorbed_slot_, counts_.end(), is_single))) {
        break;
      }
      if (screen_.design.absorbs()) lone_rows_.assign(counts_.size() * (terms_.size() + 1), 0);
      count(separated);
      peel_singletons();
    }
  }

  // Two large terms can separate rows in thousands of directions, which a fit is slow to tell
  // apart. Returns whether there were any.
  bool leave_out_links() {
    constexpr int32_t few_levels = 100;
    std::vector<Link> links;
    const auto is_large = [&](size_t k) {
      return terms_[k].term->is_absorbed && terms_[k].term->levels > few_levels;
    };
    for (size_t k = 0; k < terms_.size() && can_separate_; ++k) {
      for (size_t l = 0; l < k; ++l) {
        if (is_large(k) && is_large(l))
          links.push_back({l + 1, k + 1, LevelGraph(static_cast<int32_t>(counts_.size()))});
      }
    }
    if (links.empty()) return false;
    for_each_row([&](std::span<const int64_t> row) {
      if (sign_of(row) == 0) add_to_links(row, links);
    });
    std::erase_if(links, [&](const Link& link) {  // Ties alone may hold all levels together.
      return link.graph.joins() + 1 ==
             levels_with_rows(link.first - 1) + levels_with_rows(link.second - 1);
    });
    if (links.empty()) return false;
    for_each_row([&](std::span<const int64_t> row) {
      if (sign_of(row) != 0) add_to_links(row, links);
    });
    const int64_t before = left_out_.separated;
    for (const Link& link : links) {
      for (const int64_t number : link.graph.separated_rows()) {
        if (!left_out_.has(number)) separate(number);
      }
    }
    return left_out_.separated > before;
  }

  [[nodiscard]] int64_t levels_with_rows(size_t k) const {
    return std::ranges::count_if(
        std::span(counts_).subspan(terms_[k].first_slot, terms_[k].term->levels),
        [](const Count& own) { return own.rows > 0; });
  }

  static int64_t sign_of(std::span<const int64_t> row) { return row[0] % 4 - 1; }

  static void add_to_links(std::span<const int64_t> row, std::span<Link> links) {
    for (auto& [first, second, graph] : links) {
      const auto lower = static_cast<int32_t>(row[sign_of(row) > 0 ? second : first]);
      const auto upper = static_cast<int32_t>(row[sign_of(row) > 0 ? first : second]);
      sign_of(row) == 0 ? graph.tie(upper, lower) : graph.bound(lower, upper, row[0] / 4);
    }
  }

  void separate(int64_t number) {
    left_out_.add(number);
    ++left_out_.separated;
  }

  // Without an intercept, no coefficient moves a baseline.
  [[nodiscard]] std::vector<bool> separated_slots() const {
    std::vector<bool> is_separated(counts_.size());
    for (size_t slot = 0; slot < counts_.size(); ++slot)
      is_separated[slot] =
          counts_[slot].rows > 0 && std::abs(counts_[slot].signs) == counts_[slot].rows;
    for (const Screened& own : terms_) {
      if (!screen_.spec.intercept && own.term->baseline() > 0) is_separated[own.first_slot] = false;
    }
    return is_separated;
  }

  // Adds a row to its slots' counts, or with `times` of -1 removes it.
  void change(std::span<const int64_t> row, int64_t times) {
    rows_left_ += times;
    for (const int64_t slot : row.subspan(1)) {
      counts_[slot].rows += times;
      counts_[slot].signs += times * sign_of(row);
      for (size_t i = 0; i < row.size() && !lone_rows_.empty(); ++i)
        lone_rows_[slot * row.size() + i] ^= row[i];
    }
  }

  void read_block(const design::BlockView& view, const int64_t* numbers, const auto& see) {
    const Bytes targets = view.y->float64_values();
    const int32_t* codes =
        view.codes == nullptr ? nullptr : view.codes->values.as<int32_t>().data();
    std::vector<int64_t> row(terms_.size() + 1);
    for (int64_t i = 0; i < view.rows; ++i) {
      if (left_out_.has(numbers[i])) continue;
      row[0] = 4 * numbers[i] + 1 +
               (can_separate_
                    ? runaway_sign(screen_.spec.likelihood, screen_.coding(targets.as<double>()[i]))
                    : 0);
      for (size_t k = 1; const auto& [term, place, first_slot] : terms_) {
        const double code = place.is_in_codes
                                ? codes[i * view.codes->columns + place.code]
                                : view.x->values.as<double>()[i * view.x->columns + place.code];
        if (!(code >= 0 && code < term->levels)) design::RowInputs::refuse_code();
        row[k++] = first_slot + static_cast<int64_t>(code);
      }
      see(row);
    }
  }

  // Calls `see` for each row that is not left out.
  void for_each_row(const auto& see) {
    passes_.visit_all([&](const data::Batch& batch) {
      const std::vector<int64_t> numbers = data::row_numbers(batch, passes_.catalog());
      for (const int64_t* first = numbers.data(); const data::Block& block : batch.blocks) {
        read_block({batch.schema, block}, first, see);
        first += block.rows;
      }
    });
  }

  // Counts anew, and leaves out the rows of the separated slots.
  void count(const std::vector<bool>& separated) {
    std::ranges::fill(counts_, Count());
    rows_left_ = 0;
    for_each_row([&](std::span<const int64_t> row) {
      const bool is_separated =
          !separated.empty() &&
          std::ranges::any_of(row.subspan(1), [&](int64_t slot) { return separated[slot]; });
      is_separated ? separate(row[0] / 4) : change(row, 1);
    });
  }

  // A singleton's removal can make another, in chains of any length. They take no pass, since the
  // exclusive or of a level's rows is its one row once the others are gone.
  void peel_singletons() {
    std::vector<int64_t> row(terms_.size() + 1);
    for (int64_t start = first_absorbed_slot_; start < std::ssize(counts_); ++start) {
      for (std::vector<int64_t> waiting(counts_[start].rows == 1 ? 1 : 0, start);
           !waiting.empty();) {
        const int64_t slot = waiting.back();
        waiting.pop_back();
        if (counts_[slot].rows != 1 || slot < first_absorbed_slot_) continue;
        std::copy_n(&lone_rows_[slot * row.size()], row.size(), row.begin());
        change(row, -1);
        left_out_.add(row[0] / 4);
        ++left_out_.singletons;
        waiting.insert(waiting.end(), row.begin() + 1, row.end());
      }
    }
  }

  const LevelScreen& screen_;
  Passes& passes_;
  bool can_separate_ = has_runaway_rows(screen_.spec.likelihood);
  std::vector<Screened> terms_;
  int64_t first_absorbed_slot_ = 0;
  std::vector<Count> counts_;
  std::vector<int64_t> lone_rows_;  // For each slot, the exclusive or of its rows.
  data::LeftOutRows left_out_ = passes_.left_out();
  int64_t rows_left_ = 0;
};

}  // namespace

void leave_out_by_level(const LevelScreen& screen, Passes& passes) {
  LevelCounts(screen, passes).run();
}

// By then the other rows have come to rest, while a Newton step moves the slowest separated row by
// about 1. A row must also have no loss left, so that its removal can change no estimate.
bool leave_out_runaways(const Problem& problem, const Solution& solution, Passes& passes) {
  if (solution.runaway_step.empty() || solution.null_points.empty()) return false;
  const Likelihood likelihood = solution.likelihood;
  const double least_move = 0.1 * problem.predictor_unit;
  const double most_loss = 1e-8 * solution.null_points[0].loss * passes.weight();
  Query query = problem.query(Rows::all);
  query.columns = {{.coefficients = solution.coefficients[0]},
                   {.coefficients = solution.runaway_step}};
  const RowPredictor predictor(query);
  data::LeftOutRows rows = passes.left_out();
  int64_t rows_left = 0;
  passes.visit_all([&](const data::Batch& batch) {
    const std::vector<int64_t> numbers = data::row_numbers(batch, passes.catalog());
    for (auto number = numbers.begin(); const data::Block& block : batch.blocks) {
      const design::BlockView view = predictor.view_of(batch.schema, block);
      const RowResponses responses(view);
      Vector predictors(2 * block.rows);
      predictor.predict(view, 0, predictors);
      for (int64_t i = 0; i < block.rows; ++i, ++number) {
        const double y = responses.coded_target(i, problem.outputs[0]);
        const double eta = predictors[2 * i] + responses.offset(i);
        const bool runs_off = runaway_sign(likelihood, y) * predictors[2 * i + 1] > least_move &&
                              scalar::point(likelihood, y, eta).loss <= most_loss;
        if (runs_off) rows.add(*number);
        ++(runs_off ? rows.separated : rows_left);
      }
    }
  });
  const bool has_found = rows.count() > passes.left_out().count();
  commit(std::move(rows), rows_left, passes);
  return has_found;
}

}  // namespace glmfeed::trainer
