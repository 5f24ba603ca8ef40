#include "trainer/model/model_file.hpp"

#include "base/error.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

// What is wrong with the smallest model file once it has these further fields.
std::string fault_of_model_with(const std::string& fields) {
  const std::string start = R"({"format_version":1,"family":"poisson","link":"log",)";
  try {
    trainer::parse_model(start + R"("intercept":[0],"coef":[[1]],)" + fields + "}", "m.json");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST_CASE("A model that is loaded and saved keeps its stochastic run", "[model_file]") {
  const trainer::Model first = trainer::parse_model(
      R"({"format_version":1,"family":"poisson","link":"log","intercept":[0],"coef":[[1]],)"
      R"("stochastic":{"minibatch":64,"step":0.5,"schedule":"sqrt","iterations":9},)"
      R"("best_pass":3,"target":{"pass":2.5,"iteration":7},"trace":[]})",
      "m.json");
  const trainer::SgdTrace sgd =
      trainer::parse_model(trainer::to_json(first), "m.json").sgd_trace.value();
  CHECK((sgd.minibatch == 64 && sgd.step == 0.5 && sgd.iterations == 9));
  CHECK(sgd.schedule.decay == trainer::Decay::root);
  CHECK((sgd.best_pass == 3 && sgd.target.value().iteration == 7));
}

TEST_CASE("A model file's value of the wrong type is refused by its key", "[model_file]") {
  const std::string refusal = "m.json: this is no usable model file: ";
  CHECK(fault_of_model_with(R"("alpha":null,"deviance":[null])").empty());
  CHECK(fault_of_model_with(R"("alpha":"x")") ==
        refusal + R"("alpha": type must be number, but is string)");
  CHECK(fault_of_model_with(R"("history":1)") ==
        refusal + R"("history": type must be array, but is number)");
  CHECK(fault_of_model_with(R"("history":[{"seconds":[]}])") ==
        refusal + R"("seconds": type must be number, but is array)");
}

TEST_CASE("A model file's count must be a whole number that its field can hold", "[model_file]") {
  const std::string key = GENERATE(as<std::string>(), "rows", "aliased");
  const auto fault_with = [&](const std::string& number) {
    return fault_of_model_with('"' + key + "\":" + (key == "rows" ? number : '[' + number + ']'));
  };
  CHECK(fault_with("0.0").empty());
  for (const std::string number : {"0.5", "8e+65", "18446744073709551615"}) {
    CHECK(fault_with(number) == fmt::format("m.json: this is no usable model file: "
                                            R"("{}": {} is no whole number within its range)",
                                            key, number));
  }
}

TEST_CASE("A model file keeps its aliased features, by name or by number", "[model_file]") {
  const std::string fields = GENERATE(as<std::string>(), R"("aliased":[0,2])",
                                      R"("features":["a","b","c"],"aliased":["a","c"])");
  const trainer::Model model = trainer::parse_model(
      R"({"format_version":1,"family":"poisson","link":"log","intercept":[0],"coef":[[0,1,0]],)" +
          fields + "}",
      "m.json");
  CHECK(trainer::parse_model(trainer::to_json(model), "m.json").aliased ==
        std::vector<int64_t>{0, 2});
}

}  // namespace
}  // namespace glmfeed::test
