#include "trainer/glm/model.hpp"

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "wire/error.hpp"

namespace glmfeed {
namespace {

using Json = nlohmann::ordered_json;

Json names_to_json(const std::vector<std::string>& names) {
  return names.empty() ? Json() : Json(names);
}

// An unused basis leaves the object as it is.
Json with_basis(Json object, const Basis& basis, Nanoseconds bin) {
  if (basis.lags == 0) return object;
  object["history"] = seconds_of(basis.lags * bin);
  object["basis"] = basis.name;
  for (int64_t lag = 1; lag <= basis.lags; ++lag) {
    object["basis_values"].push_back(
        std::vector(basis.at_lag(lag), basis.at_lag(lag) + basis.functions));
  }
  return object;
}

Json spikes_to_json(const SpikeOptions& spikes) {
  Json object{{"bin", seconds_of(spikes.bin_ns)},
              {"units", spikes.units},
              {"intervals", spikes.intervals.empty() ? Json() : Json(spikes.intervals)},
              {"sample_rate", spikes.sample_rate > 0 ? Json(spikes.sample_rate) : Json()},
              {"resampling", name_of(spikes.resampling)},
              {"covariates", Json::array()}};
  for (const Covariate& covariate : spikes.covariate_bases) {
    object["covariates"].push_back(
        with_basis({{"name", covariate.name}}, covariate.basis, spikes.bin_ns));
  }
  return with_basis(std::move(object), spikes.basis, spikes.bin_ns);
}

void require_of_model(bool holds, std::string_view what) {
  if (!holds) throw input_error("{}", what);
}

template <class Enum>
Enum read_name(const Json& object, const std::string& key) {
  const auto name = object.at(key).get<std::string>();
  const std::optional<Enum> value = from_name<Enum>(name);
  if (!value) throw input_error("the {} \"{}\" is unknown", key, printable(name, 40));
  return *value;
}

// Null and absent are alike.
template <class T>
T read_or(const Json& object, const std::string& key, T fallback = {}) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : fallback;
}

Basis read_basis(const Json& object) {
  Basis basis{read_or<std::string>(object, "basis")};
  for (const auto& lag : read_or<std::vector<std::vector<double>>>(object, "basis_values")) {
    if (basis.lags++ == 0) basis.functions = std::ssize(lag);
    require_of_model(std::ssize(lag) == basis.functions, "a basis is no matrix");
    basis.values.insert(basis.values.end(), lag.begin(), lag.end());
  }
  basis.check();
  return basis;
}

SpikeOptions read_spikes(const Json& object, const Model& model) {
  const auto bin = object.at("bin").get<double>();
  require_of_model(bin >= 1e-9 && bin <= max_seconds / max_lags, "the bin is out of range");
  SpikeOptions spikes{.bin_ns = nanoseconds_of(bin),
                      .basis = read_basis(object),
                      .intervals = read_or<std::string>(object, "intervals"),
                      .units = object.at("units").get<std::vector<std::string>>(),
                      .sample_rate = read_or(object, "sample_rate", 0.0),
                      .resampling = read_name<Resampling>(object, "resampling")};
  int64_t features = std::ssize(spikes.units) * spikes.basis.functions;
  for (const Json& covariate : object.at("covariates")) {
    spikes.covariate_bases.push_back(
        {covariate.at("name").get<std::string>(), read_basis(covariate)});
    features += spikes.covariate_bases.back().features();
  }
  require_of_model(spikes.basis.lags > 0 && features == std::ssize(model.coef[0]) &&
                       !model.outputs.empty() && !spikes.units.empty(),
                   "the units and bases do not match the coefficients");
  return spikes;
}

Model read_model(const Json& object) {
  const auto version = object.at("format_version").get<int>();
  if (version > model_format_version) {
    throw input_error("its format, {}, needs a newer glmfeed", version);
  }
  Model model{.spec = {{read_name<Family>(object, "family"), read_name<Link>(object, "link")},
                       read_or(object, "alpha", 0.0),
                       read_or(object, "fit_intercept", true),
                       read_or(object, "l1_ratio", 0.0),
                       read_or(object, "group_lasso", false)},
              .features = read_or<std::vector<std::string>>(object, "features"),
              .outputs = read_or<std::vector<std::string>>(object, "outputs"),
              .coef = object.at("coef").get<std::vector<std::vector<double>>>(),
              .intercept = object.at("intercept").get<std::vector<double>>(),
              .converged = read_or(object, "converged", true),
              .rows = read_or<int64_t>(object, "rows")};
  require_of_model(is_supported(model.spec.likelihood), "its family does not take its link");
  for (const auto& [low, high] :
       read_or<std::vector<std::pair<double, double>>>(object, "labels")) {
    require_of_model(low < high, "its labels are out of order");
    model.labels.push_back({low, high});
  }
  const size_t outputs = model.coef.size();
  const auto matches = [](const auto& list, size_t size) {
    return list.empty() || list.size() == size;
  };
  require_of_model(outputs > 0 && model.intercept.size() == outputs &&
                       matches(model.outputs, outputs) && matches(model.labels, outputs),
                   "coef, intercept, outputs and labels differ in length");
  for (const std::vector<double>& row : model.coef) {
    require_of_model(row.size() == model.coef[0].size() && matches(model.features, row.size()),
                     "the rows of coef and the features differ in length");
  }
  if (const Json spikes = read_or<Json>(object, "spikes"); !spikes.is_null()) {
    model.spikes = read_spikes(spikes, model);
  }
  for (const auto& row : read_or<std::vector<std::vector<int64_t>>>(object, "masked")) {
    std::vector<bool>& allowed = model.allowed.emplace_back(model.coef[0].size(), true);
    for (const int64_t feature : row) {
      require_of_model(feature >= 0 && feature < std::ssize(allowed),
                       "a masked feature is unknown");
      allowed[feature] = false;
    }
  }
  require_of_model(matches(model.allowed, outputs), "masked and coef differ in length");
  return model;
}

}  // namespace

std::string Model::feature_label(int64_t feature) const {
  return features.empty() ? std::to_string(feature) : features[feature];
}

std::string to_json(const Model& model) {
  Json labels;
  for (const Coding& coding : model.labels) labels.push_back({coding.low, coding.high});
  Json aliased = Json::array();
  for (const int64_t feature : model.aliased) {
    aliased.push_back(model.features.empty() ? Json(feature) : Json(model.features[feature]));
  }
  Json history = Json::array();
  for (const PassRecord& pass : model.history) {
    history.push_back({{"objective", pass.objective}, {"seconds", pass.seconds}});
  }
  Json pseudo_r2;
  for (const Scores& scores : model.scores) {
    pseudo_r2["mcfadden"].push_back(scores.mcfadden);
    pseudo_r2["cohen"].push_back(scores.cohen);
  }
  Json masked;
  for (const std::vector<bool>& allowed : model.allowed) {
    masked.push_back(Json::array());
    for (size_t j = 0; j < allowed.size(); ++j) {
      if (!allowed[j]) masked.back().push_back(j);
    }
  }
  const Json fields{{"format_version", model_format_version},
                    {"family", name_of(model.spec.likelihood.family)},
                    {"link", name_of(model.spec.likelihood.link)},
                    {"alpha", model.spec.alpha},
                    {"l1_ratio", model.spec.l1_ratio},
                    {"group_lasso", model.spec.group_lasso},
                    {"fit_intercept", model.spec.intercept},
                    {"solver", model.solver},
                    {"converged", model.converged},
                    {"stop_reason", model.stop_reason},
                    {"objective", model.objective},
                    {"passes", model.history.size()},
                    {"rows", model.rows},
                    {"rows_dropped", model.rows_dropped},
                    {"spikes", model.spikes ? spikes_to_json(*model.spikes) : Json()},
                    {"features", names_to_json(model.features)},
                    {"outputs", names_to_json(model.outputs)},
                    {"labels", labels},
                    {"pseudo_r2", pseudo_r2},
                    {"intercept", model.intercept},
                    {"coef", model.coef},
                    {"masked", masked},
                    {"aliased", aliased},
                    {"history", history}};
  // A line for each key is easy to read, and not a million lines for a million coefficients.
  std::string text;
  for (const auto& field : fields.items()) {
    text += (text.empty() ? "{\n  \"" : ",\n  \"") + field.key() + "\": ";
    text += field.value().dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + "\n}\n";
}

Model load_model(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw input_error("{}: cannot be opened: {}", path, errno_text(errno));
  try {
    return read_model(Json::parse(file));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{}: this is no usable model file: {}", path, json_fault(error));
  }
}

}  // namespace glmfeed
