// Fits, searches and predictions, and what can be done with a model's file.
#include <nanobind/stl/string.h>

#include "api/output_file.hpp"
#include "base/whole_file.hpp"
#include "python/binding/python_session.hpp"
#include "trainer/model/model_file.hpp"

namespace glmfeed::python {
namespace {

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// A list for each column of texts, and an array for each of numbers.
nb::dict dict_of(std::vector<api::Column> columns) {
  nb::dict table;
  for (api::Column& column : columns) {
    nb::list texts;
    for (const std::string& text : column.texts) texts.append(text_of(text));
    const auto numbers = std::make_shared<std::vector<double>>(std::move(column.numbers));
    table[text_of(column.name)] =
        numbers->empty()
            ? nb::object(texts)
            : view_of({numbers, numbers->data()}, data::DType::float64, {std::ssize(*numbers)});
  }
  return table;
}

// Returns the model's file, the report as JSON, and why there is no optimum. Each may be empty.
template <class Spec, api::FitResult (api::Session::*Train)(const Spec&) const>
nb::tuple train(PythonSession& python, const nb::dict& values) {
  const auto spec = spec_of<Spec>(values);
  api::FitResult result;
  std::string file;
  python.run([&](api::Session& session) {
    result = (session.*Train)(spec);
    if (!spec.quiet && !result.report.text.empty()) session.observer().log(result.report.text);
    if (result.model) file = result.model->json();
  });
  return nb::make_tuple(bytes_of(file), text_of(result.report.json), text_of(result.failure));
}

// Returns the report as JSON, the means as rows by outputs, which have no rows unless wanted, the
// intervals that bins fill, and any diagnostics.
nb::tuple predict(PythonSession& python, const nb::bytes& file, const nb::dict& values,
                  bool wants_means) {
  auto spec = spec_of<api::PredictSpec>(values);
  spec.returns_means = wants_means;
  const std::string_view json = view(file);
  api::Predictions result;
  int64_t outputs = 0;
  python.run([&](api::Session& session) {
    const api::Model model = api::Model::parse(json);
    outputs = std::ssize(model.coef()) * (spec.interval ? 3 : 1);
    result = session.predict(model, spec);
  });
  const auto means = std::make_shared<std::vector<double>>(std::move(result.means));
  nb::list intervals;
  for (const auto& [start, end] : result.intervals) intervals.append(nb::make_tuple(start, end));
  return nb::make_tuple(text_of(result.report.json),
                        view_of({means, means->data()}, data::DType::float64,
                                {std::ssize(*means) / outputs, outputs}),
                        intervals, dict_of(std::move(result.diagnostics)));
}

void export_model(PythonSession& python, const nb::bytes& file, const nb::bytes& path,
                  const nb::bytes& table) {
  const api::Model model = api::Model::parse(view(file));
  const std::string output(view(path));
  const api::Text name = table.size() == 0 ? api::Text() : std::string(view(table));
  python.run([&](api::Session& session) { session.export_model(model, output, name); });
}

nb::bytes read_model(const nb::bytes& path) {
  const std::string json = read_whole_file(path.c_str());
  static_cast<void>(trainer::parse_model(json, path.c_str()));
  return bytes_of(json);
}

void write_file(const nb::bytes& path, const nb::bytes& content) {
  api::write_file(path.c_str(), view(content));
}

}  // namespace

void bind_commands(nb::module_& module) {
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const nb::bytes&, nb::dict, nb::callable>())
      .def("fit", train<api::FitSpec, &api::Session::fit>)
      .def("tune", train<api::TuneSpec, &api::Session::tune>)
      .def("predict", predict)
      .def("export", export_model);
  module.def("read_model", read_model)
      .def("write_file", write_file)
      .def("summary",
           [](const nb::bytes& file) { return text_of(api::Model::parse(view(file)).summary()); })
      .def("table",
           [](const nb::bytes& file, const nb::bytes& name) {
             return dict_of(api::Model::parse(view(file)).table(std::string(view(name))));
           })
      .def("html",
           [](const nb::bytes& file) { return bytes_of(api::Model::parse(view(file)).html()); });
}

}  // namespace glmfeed::python
