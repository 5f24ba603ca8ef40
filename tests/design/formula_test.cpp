#include "design/formula.hpp"

#include <fmt/ranges.h>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

std::string spelled_terms(const std::string& text) {
  const design::Formula formula = design::Formula::parse(text, {"p", "q"});
  std::vector<std::string> terms{formula.has_intercept ? "1" : "0"};
  for (const std::vector<size_t>& term : formula.terms) {
    std::string& name = terms.emplace_back();
    for (const size_t v : term) name += (name.empty() ? "" : ":") + formula.variables[v].name;
  }
  return fmt::format("{}", fmt::join(terms, " "));
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST_CASE("A formula has the terms of R, in its order", "[formula]") {
  CHECK(spelled_terms("y ~ a*b*c - a:c") == "1 a b c a:b b:c a:b:c");
  CHECK(spelled_terms("y ~ b:a + a + a:b") == "1 a b:a");
  CHECK(spelled_terms("y ~ (a + b + c)^2") == "1 a b c a:b a:c b:c");
  CHECK(spelled_terms("y ~ (a + b) / c") == "1 a b a:b:c");
  CHECK(spelled_terms("y ~ (a + b):(c + a)") == "1 a a:c b:c a:b");
  CHECK(spelled_terms("y ~ -1 + . - q + offset(log(e))") == "0 p");
  CHECK(spelled_terms("y ~ 0 + a + 1") == "1 a");
  CHECK(spelled_terms("y ~ a - (b + 1)") == "0 a");
  CHECK(spelled_terms("~ I(a ^2) + I( `a`^2.0 )\n + `net price`") == "1 I(a ^2) net price");
}

TEST_CASE("A malformed formula is refused at its place", "[formula]") {
  const auto example = GENERATE(table<std::string, std::string>(
      {{"y + x", "at its end: a formula needs a ~"},
       {"y ~ net price", R"(at character 9, "price": expected an operator)"},
       {"y ~ é + )", "at character 9"},
       {"y ~ log(x", "at its end: expected a comma or )"},
       {"y ~ x^2", "is written I(x^2)"},
       {"y ~ 2 * x", "a number is no term"},
       {"y ~ x > 2", "a condition goes in I(...)"},
       {"y ~ I(1 < x < 2)", "comparisons do not chain"},
       {"y ~ system('ls')", R"("system" is no function)"},
       {"y ~ poly(x, 2.5)", "degree must be a whole number from 1 to 20"},
       {"y ~ bs(x, knots=3)", R"(bs has no argument "knots"; it takes df)"},
       {"y ~ bs(x, df=3, df=4)", "bs takes each of x, df once"},
       {"y ~ cut(x, [1, 3, 2])", "above the one before"},
       {"y ~ a:offset(b)", "an offset can only be added"},
       {"y ~ C(a, min_count=5) + a:b", "the same one in every term"},
       {"y ~ s(x, 20)", "knots are k="},
       {"y ~ g * s(x)", "a smooth stands by itself"},
       {"y ~ te(x, z, k=[4, 5, 6])", "one for each direction"},
       {"y ~ s(x, period=1, monotone='increasing')", "only an s without a period"},
       {"y ~ s(x, monotone='increasing') + log(x)", "from being monotone"},
       {"y ~ s(log(x), monotone='increasing') + g:cut(x, [0, 1, 2])", "from being monotone"},
       {"y ~ re(a:b)", "cross two as re(a):re(b)"},
       {"y ~ hash(a, bits=23)", "bits must be a whole number from 1 to 22"},
       {"y ~ x + Y", "the target cannot be a term too"},
       {"y + z ~ x", "a formula has one target"}}));
  check_error([&] { design::Formula::parse(std::get<0>(example)); }, std::get<1>(example));
}

TEST_CASE("A formula past a limit is refused", "[formula]") {
  const auto refuses = [](const std::string& text, const std::string& message) {
    check_error([&] { design::Formula::parse(text); }, message);
  };
  refuses("y ~ x" + repeated(" + x", 20'000), "the limit is 65536");
  for (const char* opening : {"(", "log(", "-", "x^", "I(!", "["})
    refuses("y ~ " + repeated(opening, 1000) + "x", "32 levels of nesting");
  refuses("y ~ a*b*c*d*e*f*g*h*i*j*k*l*m*n*o*p*q*r*s*t", "too many terms");
  refuses("y ~ bs(a, 40):bs(b, 40)", "over 1024 features");
  CHECK(design::Formula::parse("y ~ I(x" + repeated("+x", 30'000) + ")").terms.size() == 1);
}

}  // namespace
}  // namespace glmfeed::test
