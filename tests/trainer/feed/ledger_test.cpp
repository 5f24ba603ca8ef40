#include "trainer/feed/ledger.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

const Hello busy{"p", 1, 1};
const Hello idle{"p", 1, 0};

TEST_CASE("A slot is taken from its lease until its release") {
  Ledger ledger({2, 2});
  ledger.start_round(10);
  CHECK(ledger.grant(0).empty());
  for (ProducerId producer = 0; producer < 32; ++producer) ledger.heard(producer, idle, 0);
  const auto grants = ledger.grant(0);
  REQUIRE(grants.size() == 2);
  CHECK(ledger.answered(grants[1].lease, 0.1) == 1);
  CHECK_FALSE(ledger.can_deliver());
  CHECK(ledger.answered(grants[0].lease, 0.1) == 0);
  CHECK_FALSE(ledger.answered(grants[0].lease, 0.1));
  CHECK(ledger.deliver() == 0);
  CHECK(ledger.grant(0.1).empty());
  ledger.release();
  CHECK(ledger.grant(0.1).at(0).task == 2);
}

TEST_CASE("The work of a lost producer moves on at once, under a new lease") {
  Ledger ledger({1, 1});
  ledger.start_round(1);
  ledger.heard(0, idle, 0);
  const Ledger::Grant first = ledger.grant(0).at(0);
  ledger.heard(1, idle, 0);
  ledger.lost(0);
  const Ledger::Grant second = ledger.grant(0).at(0);
  CHECK(second.producer == 1);
  CHECK(second.task == 0);
  CHECK(second.lease != first.lease);
}

TEST_CASE("A producer is asked again only once it holds nothing") {
  Ledger ledger({1, 1});
  ledger.start_round(1);
  ledger.heard(0, idle, 0);
  REQUIRE(ledger.grant(0).size() == 1);
  ledger.heard(0, busy, 600);
  CHECK(ledger.grant(600).empty());
  ledger.heard(0, idle, 601);
  CHECK(ledger.grant(601).size() == 1);
}

TEST_CASE("An answer from an abandoned round is dropped") {
  Ledger ledger({1, 1});
  ledger.heard(0, idle, 0);
  ledger.start_round(5);
  const Ledger::Grant old = ledger.grant(0).at(0);
  ledger.start_round(5);
  const Ledger::Grant current = ledger.grant(0).at(0);
  CHECK_FALSE(ledger.answered(old.lease, 0.1));
  CHECK(ledger.answered(current.lease, 0.1) == 0);
}

TEST_CASE("Without a fixed prefetch, the slots follow the workers") {
  Ledger ledger({8, 64});
  ledger.heard(0, {"p", 2, 0}, 0);
  CHECK(ledger.slots() == 8);
  ledger.heard(1, {"q", 10, 0}, 0);
  CHECK(ledger.slots() == 24);
  ledger.heard(2, {"r", 100, 0}, 0);
  CHECK(ledger.slots() == 64);
}

}  // namespace
}  // namespace glmfeed::test
