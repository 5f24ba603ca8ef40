// The `synthetic:` source: standard normal float32 features and a target drawn from a GLM.
//
// A row depends only on the seed and its number. It is the sum of two randomly placed windows on
// tables of normal values, so rows are made at the speed of memory and a profile measures the
// link rather than a random number generator.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/random_bits.hpp"
#include "base/text.hpp"
#include "producer/formats/source.hpp"

namespace glmfeed::producer {
namespace {

// Draws a random target, as a pure function of a seed and a row number.
using Draw = double (*)(double eta, uint64_t seed, uint64_t row);

double draw_gaussian(double eta, uint64_t seed, uint64_t row) {
  return eta + random_normal(seed, row);
}

double draw_binomial(double eta, uint64_t seed, uint64_t row) {
  return random_uniform(seed, row) * (1 + std::exp(-eta)) < 1 ? 1 : 0;
}

double draw_poisson(double eta, uint64_t seed, uint64_t row) {
  const double mean = std::exp(eta);
  double probability = std::exp(-mean);
  double count = 0;
  for (double left = random_uniform(seed, row); left > probability && probability > 0;) {
    left -= probability;
    probability *= mean / ++count;
  }
  return count;
}

// The sum of `count` exponential values of mean 1.
double erlang(int64_t count, uint64_t seed, uint64_t row) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum -= std::log(random_uniform(random_bits(~seed, i), row));
  return sum;
}

// Gamma with dispersion 1/2.
double draw_gamma(double eta, uint64_t seed, uint64_t row) {
  return std::exp(eta) * erlang(2, seed, row) / 2;
}

// Compound Poisson with exponential amounts: Tweedie with power 1.5, here with dispersion 2.
double draw_tweedie(double eta, uint64_t seed, uint64_t row) {
  return std::exp(eta / 2) * erlang(std::llround(draw_poisson(eta / 2, seed, row)), seed, row);
}

// Inverse Gaussian with dispersion 1/10: one of the two roots that map to a squared normal draw.
double draw_inverse_gaussian(double eta, uint64_t seed, uint64_t row) {
  const double mean = std::exp(eta);
  const double half = mean * std::pow(random_normal(seed, row), 2) / 20;
  const double ratio = 1 + half + std::sqrt(half * (half + 2));
  return random_uniform(~seed, row) * (1 + ratio) <= 1 ? mean * ratio : mean / ratio;
}

// Negative binomial with theta 2, as a gamma-Poisson mixture.
double draw_negative_binomial(double eta, uint64_t seed, uint64_t row) {
  return draw_poisson(std::log(draw_gamma(eta, seed, row)), seed, row);
}

// Three classes, with predictors of -eta, 0 and eta.
double draw_multinomial(double eta, uint64_t seed, uint64_t row) {
  const double drawn = random_uniform(seed, row) * (std::exp(-eta) + 1 + std::exp(eta));
  return drawn < std::exp(-eta) ? 0 : drawn < std::exp(-eta) + 1 ? 1 : 2;
}

struct Recipe {
  int64_t rows = 0;
  int64_t columns = 0;
  Draw draw = draw_gaussian;
  uint64_t seed = 0;
};

Recipe parse_recipe(const std::string& text) {
  // Each family has its default link.
  const std::map<std::string_view, Draw> draws{{"gaussian", draw_gaussian},
                                               {"binomial", draw_binomial},
                                               {"poisson", draw_poisson},
                                               {"gamma", draw_gamma},
                                               {"tweedie", draw_tweedie},
                                               {"inverse-gaussian", draw_inverse_gaussian},
                                               {"negative-binomial", draw_negative_binomial},
                                               {"multinomial", draw_multinomial}};
  Recipe recipe;
  const auto wrong = [&](const std::string& what) {
    return input_error("{}: {}; the form is synthetic:rows=N,cols=P[,family=F][,seed=S]", text,
                       what);
  };
  for (auto rest = std::string_view(text).substr(text.find(':') + 1); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    const std::string_view key = item.substr(0, item.find('='));
    const std::string_view value = item.substr(std::min(key.size() + 1, item.size()));
    const auto whole_number = [&](int64_t least, int64_t most) {
      const double number = parse_number(value).value_or(-1);
      if (!(number >= static_cast<double>(least) && number <= static_cast<double>(most)) ||
          number != std::floor(number)) {
        throw wrong(fmt::format("{} must be a whole number from {} to {}", key, least, most));
      }
      return static_cast<int64_t>(number);
    };
    if (key == "rows") {
      recipe.rows = whole_number(1, 1'000'000'000'000);
    } else if (key == "cols") {
      recipe.columns = whole_number(1, 1'000'000);
    } else if (key == "seed") {
      recipe.seed = whole_number(0, max_count);
    } else if (key != "family") {
      throw wrong(fmt::format("{} is unknown", in_quotes(key)));
    } else if (draws.contains(value)) {
      recipe.draw = draws.at(value);
    } else {
      throw wrong(
          fmt::format("{} is none of the families that [[family]] takes", in_quotes(value)));
    }
  }
  if (recipe.rows == 0 || recipe.columns == 0) throw wrong("rows and cols are needed");
  return recipe;
}

std::vector<float> normal_values(uint64_t seed, int64_t count, double deviation) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(deviation * random_normal(seed, i));
  }
  return values;
}

class SyntheticSource final : public Source {
 public:
  SyntheticSource(const data::Dataset& /*dataset*/, const data::Catalog& catalog,
                  const Root& /*root*/)
      : catalog_(catalog),
        recipe_(parse_recipe(catalog.manifest().files[0].path)),
        first_(normal_values(stream(0), windows + recipe_.columns, std::sqrt(0.5))),
        second_(normal_values(stream(1), windows + recipe_.columns, std::sqrt(0.5))),
        coefficients_(normal_values(stream(2), recipe_.columns, 1 / std::sqrt(recipe_.columns))) {}

  void read(data::Batch& batch) const override {
    const int64_t first_row = catalog_.first_row_of(batch.slice);
    const int64_t columns = recipe_.columns;
    const int64_t block_rows = data::rows_per_block(catalog_.manifest().bytes_of(1, 0));
    batch.note_origin(0, first_row);
    for (int64_t done = 0; done < batch.slice.rows; done += block_rows) {
      const int64_t rows = std::min(block_rows, batch.slice.rows - done);
      const Buffer x(rows * columns * data::size_of(data::DType::float32));
      const Buffer y(rows * data::size_of(data::DType::float32));
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t row = first_row + done + i;
        const double eta = fill_row(row, x.data<float>() + i * columns);
        y.data<float>()[i] = static_cast<float>(recipe_.draw(eta, stream(4), row));
      }
      batch.blocks.push_back({rows,
                              {data::Tensor::dense(data::DType::float32, rows, columns, x.share()),
                               data::Tensor::dense(data::DType::float32, rows, 1, y.share())}});
    }
  }

 private:
  static constexpr int64_t windows = 1 << 15;

  [[nodiscard]] uint64_t stream(uint64_t number) const { return random_bits(recipe_.seed, number); }

  // Returns the row's linear predictor.
  double fill_row(int64_t row, float* __restrict out) const {
    const uint64_t bits = random_bits(stream(3), row);
    const float* first = &first_[bits % windows];
    const float* second = &second_[(bits >> 32U) % windows];
    const int64_t columns = recipe_.columns;
    for (int64_t j = 0; j < columns; ++j) out[j] = first[j] + second[j];
    constexpr int64_t lanes = 16;  // Separate sums, which the compiler may keep in vectors.
    std::array<float, lanes> sums{};
    int64_t j = 0;
    for (; j + lanes <= columns; j += lanes) {
      for (int64_t k = 0; k < lanes; ++k) sums[k] += out[j + k] * coefficients_[j + k];
    }
    float eta = 0;
    for (; j < columns; ++j) eta += out[j] * coefficients_[j];
    for (const float sum : sums) eta += sum;
    return eta;
  }

  const data::Catalog& catalog_;
  Recipe recipe_;
  std::vector<float> first_;
  std::vector<float> second_;
  std::vector<float> coefficients_;
};

data::Manifest describe_synthetic(const data::Dataset& /*dataset*/,
                                  const std::vector<std::string>& files, const Root& /*root*/) {
  const Recipe recipe = parse_recipe(files[0]);
  constexpr auto dtype = data::DType::float32;
  return {
      .schema = {{std::string(data::features_name), dtype, data::Layout::dense, {recipe.columns}},
                 {std::string(data::targets_name), dtype, data::Layout::dense, {}}},
      .files = {{.path = files[0], .rows = recipe.rows}}};
}

}  // namespace

Format synthetic_format() {
  return {"synthetic", {}, describe_synthetic, open_source<SyntheticSource>};
}

}  // namespace glmfeed::producer
