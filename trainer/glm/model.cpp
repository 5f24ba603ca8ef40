#include "trainer/glm/model.hpp"

#include <nlohmann/json.hpp>

namespace glmfeed {

std::string Model::feature_label(int64_t feature) const {
  return features.empty() ? std::to_string(feature) : features[feature];
}

std::string to_json(const Model& model) {
  using Json = nlohmann::ordered_json;
  const auto names = [](const std::vector<std::string>& list) {
    return list.empty() ? Json() : Json(list);
  };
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
  const Json fields{{"format_version", model_format_version},
                    {"family", name_of(model.spec.family)},
                    {"link", link_name(model.spec.family)},
                    {"alpha", model.spec.alpha},
                    {"l1_ratio", 0.0},
                    {"fit_intercept", model.spec.intercept},
                    {"solver", model.solver},
                    {"converged", model.converged},
                    {"stop_reason", model.stop_reason},
                    {"objective", model.objective},
                    {"passes", model.history.size()},
                    {"rows", model.rows},
                    {"rows_dropped", model.rows_dropped},
                    {"features", names(model.features)},
                    {"outputs", names(model.outputs)},
                    {"labels", labels},
                    {"intercept", model.intercept},
                    {"coef", model.coef},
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

}  // namespace glmfeed
