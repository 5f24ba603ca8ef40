// Fits the column mdvis of a table as Poisson counts, and prints the objective.
#include <glmfeed/glmfeed.hpp>
#include <iomanip>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: fit_table TABLE.csv\n";
    return 2;
  }
  glmfeed::api::FitSpec spec;
  spec.data = {argv[1]};
  spec.target = {"mdvis"};
  spec.family = "poisson";
  try {
    const glmfeed::api::FitResult result = glmfeed::api::Session().fit(spec);
    if (!result.failure.empty()) {
      std::cerr << result.failure << '\n';
      return 3;
    }
    std::cout << std::setprecision(10) << std::showpoint << result.model->objective() << '\n';
  } catch (const glmfeed::api::InputError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
