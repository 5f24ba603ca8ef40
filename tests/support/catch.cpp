#include "support/catch.hpp"

namespace glmfeed::test {

void check_error(const std::function<void()>& call, const std::string& part, Fault fault) {
  INFO("expected an error with: " << part);
  try {
    call();
    FAIL_CHECK("nothing was thrown");
  } catch (const Error& error) {
    INFO("the message is: " << error.what());
    CHECK(std::string(error.what()).find(part) != std::string::npos);
    CHECK(error.fault() == fault);
  }
}

}  // namespace glmfeed::test
