#include <filesystem>
#include <regex>

#include "api/field_table.hpp"
#include "api/identity.hpp"
#include "api/spelling.hpp"
#include "base/whole_file.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

std::vector<std::string> string_literals(const std::string& source) {
  std::vector<std::string> literals;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.compare(at, 2, "//") == 0) at = source.find('\n', at);
    if (source.compare(at, 3, "R\"(") == 0) at = source.find(")\"", at) + 2;
    if (source.compare(at, 3, "'\"'") == 0) at += 3;
    if (source[at] != '"') continue;
    const size_t start = ++at;
    while (at < source.size() && source[at] != '"') at += source[at] == '\\' ? 2 : 1;
    literals.push_back(source.substr(start, at - start));
  }
  return literals;
}

// Calls `see` with each string literal in the sources of these folders, and where it is.
void for_each_literal(std::initializer_list<const char*> folders, const auto& see) {
  const std::filesystem::path root = GLMFEED_SOURCE_FOLDER;
  for (const char* folder : folders) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root / folder)) {
      if (!entry.path().extension().string().ends_with("pp")) continue;
      for (const std::string& literal : string_literals(read_whole_file(entry.path())))
        see(literal, entry.path().string());
    }
  }
}

TEST_CASE("every field that a message mentions is in the table", "[api]") {
  const std::regex mention(R"(\[\[([a-z][\w.-]*))");
  int64_t mentions = 0;
  for_each_literal({"base", "data", "design", "wire", "producer", "trainer", "report", "api"},
                   [&](const std::string& literal, const std::string& file) {
                     if (literal.find("[[") == std::string::npos) return;
                     for (std::sregex_iterator m(literal.begin(), literal.end(), mention), end;
                          m != end; ++m, ++mentions) {
                       INFO(file << ": " << literal);
                       // After a scope, the name may be an argument.
                       const std::string whole =
                           m->str() + (m->str().ends_with('.') ? "alpha]]" : "]]");
                       CHECK(!api::spelled(whole, api::Spelling::flags).starts_with('['));
                     }
                   });
  CHECK(mentions > 300);
}

TEST_CASE("no string below the api spells a flag", "[api]") {
  const std::regex flag(R"((^|[^\w-])(--[a-z{]|-o\b))");
  for_each_literal({"base", "data", "design", "wire", "producer", "trainer", "report"},
                   [&](const std::string& literal, const std::string& file) {
                     if (literal.find('-') == std::string::npos) return;
                     if (literal.starts_with("credential_process = aws ")) return;  // AWS's flag.
                     INFO(file << ": " << literal);
                     CHECK(!std::regex_search(literal, flag));
                   });
}

TEST_CASE("each client spells fields its own way, and leaves other brackets", "[api]") {
  const std::string message =
      "x[[1]], d[[age]]: [[skip_footer=1]] [[family=poisson]] [[std_errors]] [[exclude=7]] "
      "[[na_values='*']] [[output]] [[produce.keys=DIR]]";
  CHECK(api::spelled(message, api::Spelling::flags) ==
        "x[[1]], d[[age]]: --skip-footer 1 --family poisson --std-errors --exclude 7 "
        "--na-values '*' -o --keys DIR");
  CHECK(api::spelled(message, api::Spelling::keywords) ==
        R"(x[[1]], d[[age]]: skip_footer=1 family="poisson" std_errors exclude="7" )"
        R"(na_values="*" output --keys DIR)");
  CHECK(api::spelled("[[exclude=[0,9)]], [[exclude=x[[1]]y]], [[exclude=(0,9]]]",
                     api::Spelling::keywords) ==
        R"-(exclude="[0,9)", exclude="x[[1]]y", exclude="(0,9]")-");
}

TEST_CASE("further values, axes and the intercept are spelled for each client", "[api]") {
  const std::string message =
      "[[solver=sgd]] or [[=svrg]]; [[grid.l1_ratio]]; [[no_intercept]]; [[saved.no_intercept]]";
  CHECK(api::spelled(message, api::Spelling::flags) ==
        "--solver sgd or svrg; l1-ratio; --no-intercept; --no-intercept");
  CHECK(api::spelled(message, api::Spelling::keywords) ==
        R"(solver="sgd" or "svrg"; l1_ratio; no_intercept; no_intercept)");
  CHECK(api::spelled(message, api::Spelling::python) ==
        R"(solver="sgd" or "svrg"; l1_ratio; fit_intercept=False; fit_intercept)");
}

TEST_CASE("a user's text that looks like a mention stays text", "[api]") {
  for (const std::string text : {"[[alpha]].csv", "runs/[[alpha]]", "x[[alpha]]", R"("[[alpha]]")",
                                 R"("a [[alpha]] b")", R"("5" ")", R"(""")", R"("open)"}) {
    CHECK(api::spelled(text + R"(: give [[tol]] for "x")", api::Spelling::flags) ==
          text + R"(: give --tol for "x")");
  }
}

TEST_CASE("a field's value may hold any brackets", "[api]") {
  for (const std::string value : {"a]]b", "[", "]", "a [[alpha]] b", "tcp://[::1]"}) {
    const std::string message = with_value("[[output]]", value) + ": see [[tol]]";
    CHECK(api::spelled(message, api::Spelling::flags) == "-o " + value + ": see --tol");
    CHECK(api::spelled(message, api::Spelling::keywords) == "output=\"" + value + "\": see tol");
  }
}

TEST_CASE("saved settings are compared by value, not as they were typed", "[api]") {
  const auto difference = [](const api::Texts& a, const api::Texts& b, api::Effect effect) {
    return api::first_difference(a, b, effect).value_or("none");
  };
  const api::Effect fit = api::Effect::fit;
  const api::Effect search = api::Effect::search;
  CHECK(difference({"--alpha=1e-1", "--history=9ms", "--link=exp", "--seed=0"},
                   {"--alpha=0.1", "--history=0.009", "--link=log"}, fit) == "none");
  CHECK(difference({"--grid=l1_ratio=0,1.0", "--grid=alpha=1e-3..1:log:5"},
                   {"--grid=alpha=0.001..1.0:log:5", "--grid=l1-ratio=0,1"}, search) == "none");
  CHECK(difference({"--grid=alpha=1,2"}, {"--grid=alpha=1..2"}, search) == "[[saved.grid]]");
  CHECK(difference({"--alpha=0.1"}, {"--alpha=0.10000000000000002"}, fit) == "[[saved.alpha]]");
  CHECK(difference({"--alpha=0"}, {}, fit) == "none");
  CHECK(difference({"--family=gaussian", "--link=identity", "--l1-ratio=0"}, {}, fit) == "none");
  CHECK(difference({"--spikes", "--family=poisson"}, {"--spikes"}, fit) == "none");
  CHECK(difference({"--family=tweedie", "--power=1.5"}, {"--family=tweedie"}, search) == "none");
  CHECK(difference({"--family=poisson"}, {}, fit) == "[[saved.family]]");
  CHECK(difference({"--alpha=0"}, {}, search) == "[[saved.alpha]]");
  CHECK(difference({"--std-errors", "--device=cpu"}, {}, fit) == "[[saved.std_errors]]");
  CHECK(difference({"--std-errors", "--device=cpu"}, {}, search) == "none");
}

TEST_CASE("saved settings cannot name an output file", "[api]") {
  check_error([] { api::read_saved_flags({"--output=x"}); }, "unknown");
}

TEST_CASE("an output may have only one penalty", "[api]") {
  api::FitSpec spec;
  const api::FieldList fields = fields_of(spec);
  const api::Field& field = *find_field(fields, "output_penalties");
  field.set("a=b=0.5,1");
  CHECK(spec.output_penalties == api::OutputPenalties{{"a=b", {0.5, 1}}});
  check_error([&] { field.set("a=b=2,0"); }, "\"a=b\" twice");
}

}  // namespace
}  // namespace glmfeed::test
