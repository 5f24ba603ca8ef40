#include <cmath>

#include "api/glmfeed.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

struct Listener : api::Observer {
  api::StopRequest stop_wanted() override { return stop; }
  void warn(const std::string& line) override { warnings.push_back(line); }

  api::StopRequest stop = api::StopRequest::no;
  api::Texts warnings;
};

// The mean of n is 2 where x is 0, and 6 where it is 1.
struct TwoGroups {
  TwoGroups() {
    spec.data = {folder.write("t.csv", "x,n\n0,1\n0,3\n0,2\n1,4\n1,8\n1,6\n")};
    spec.target = {"n"};
    spec.family = "poisson";
  }

  std::string refusal() const {
    try {
      session.fit(spec);
    } catch (const api::InputError& error) {
      return error.what();
    }
    return "none";
  }

  Folder folder;
  api::TuneSpec spec;
  Listener listener;
  api::Session session{listener};
};

TEST_CASE_METHOD(TwoGroups, "a session returns models and predictions in memory", "[api]") {
  const api::Model model = session.fit(spec).model.value();
  CHECK(model.intercept()[0] == Approx(std::log(2)).epsilon(1e-4));
  CHECK(model.coef()[0][0] == Approx(std::log(3)).epsilon(1e-4));
  api::PredictSpec rows;
  rows.data = {folder.write("new.csv", "x\n1\n0\n")};
  const std::vector<double> means = session.predict(api::Model::parse(model.json()), rows).means;
  REQUIRE(means.size() == 2);
  CHECK(means[0] == Approx(6).epsilon(1e-4));
  CHECK(means[1] == Approx(2).epsilon(1e-4));
}

TEST_CASE_METHOD(TwoGroups, "a spec that is filled directly is checked", "[api]") {
  spec.alpha = NAN;
  CHECK(refusal() == "alpha=\"nan\": the value must be a number from 0");
  spec.alpha = 1;
  spec.power = 1.2;
  CHECK(refusal() == "power needs family=\"tweedie\"");
  spec.batch_rows = spec.batch_bytes = 100;
  CHECK(refusal() == "batch_rows excludes batch_bytes");
  spec.data.clear();
  CHECK(refusal() == "data is required");
}

TEST_CASE_METHOD(TwoGroups, "the limit that a seed's refusal states is a seed", "[api]") {
  spec.seed = int64_t{1} << 50U;
  CHECK(refusal() == "none");
  spec.seed = *spec.seed + 1;
  CHECK(refusal() ==
        "seed=1125899906842625: the value must be a whole number from 0 to 1125899906842624");
}

TEST_CASE_METHOD(TwoGroups, "the observer hears warnings and can cancel", "[api]") {
  spec.group_lasso = true;
  session.fit(spec);
  CHECK(listener.warnings == api::Texts{"without alpha there is no penalty, and so no lasso"});
  spec.output_penalties["n"] = {0.1, 1};
  session.fit(spec);
  CHECK(listener.warnings.size() == 1);
  listener.stop = api::StopRequest::cancel;
  CHECK_THROWS_AS(session.fit(spec), api::Cancelled);
}

TEST_CASE_METHOD(TwoGroups, "a model holds a failed trial's reason as its caller spells it",
                 "[api]") {
  spec.grid = {"alpha=0.1,-1"};
  spec.folds = 2;
  const std::string file = session.tune(spec).model.value().json();
  CHECK(file.find("\"alpha=-1: the value must be a number from 0\"") != std::string::npos);
}

TEST_CASE_METHOD(TwoGroups, "a merge respells the refusals in another client's shards", "[api]") {
  spec.grid = {"alpha=0.1,-1"};
  spec.folds = 2;
  spec.shard = "0/1";
  spec.output = folder.path("shard.json");
  api::Session(listener, {api::Spelling::flags}).tune(spec);
  api::TuneSpec merge;
  merge.merge = true;
  merge.data = {*spec.output};
  const std::string file = session.tune(merge).model.value().json();
  CHECK(file.find("\"alpha=-1: the value must be a number from 0\"") != std::string::npos);
}

TEST_CASE_METHOD(TwoGroups, "a stream's arrays outlive it", "[api]") {
  const std::vector<api::Array> batch = session.stream(api::StreamSpec{spec})->next(1);
  REQUIRE(batch.size() == 2);
  CHECK(batch[0].shape == api::Counts{6, 1});
  REQUIRE((batch[1].name == "y" && batch[1].dtype == "float64"));
  CHECK(reinterpret_cast<const double*>(batch[1].values.get())[4] == 8);
}

TEST_CASE_METHOD(TwoGroups, "a stream refuses a place that it cannot have, and stays", "[api]") {
  const auto stream = session.stream(api::StreamSpec{spec});
  CHECK_THROWS_AS(stream->seek({0, -1}), api::InputError);
  CHECK_THROWS_AS(stream->seek({-1, 0}), api::InputError);
  CHECK_THROWS_AS(stream->seek({INT64_MAX, 1}), api::InputError);
  CHECK(stream->next(1).at(0).shape == api::Counts{6, 1});
}

}  // namespace
}  // namespace glmfeed::test
