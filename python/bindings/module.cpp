// The extension module, with its errors, options and tables. tensorlite/_core.pyi describes it.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tensorlite/core/error.h>
#include <tensorlite/interop/arrow.h>
#include <tensorlite/train/estimator.h>

#include "bindings.h"

namespace tensorlite::python {
namespace {

void bind_tables(nb::module_& module) {
  nb::class_<CsvOptions>(module, "ReadOptions")
      .def(nb::init())
      .def_rw("categorical", &CsvOptions::categorical)
      .def_rw("numeric", &CsvOptions::numeric)
      .def_rw("ignore", &CsvOptions::ignore)
      .def_rw("targets", &CsvOptions::targets);

  nb::class_<Table>(module, "Table").def("texts", [](const Table& table, const std::string& name) {
    const Column& column = table.column(name);
    std::vector<std::string> texts(column.size());
    for (std::int64_t row = 0; row < column.size(); ++row) {
      texts[row] = column.text(row);
    }
    return texts;
  });

  module.def("from_arrow", [](const nb::capsule& capsule, CsvOptions options, nb::handle warn) {
    auto* const stream =
        static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
    if (stream == nullptr) {
      throw nb::python_error();
    }
    options.on_warning = warnings_to(warn);
    const Unlocked unlocked;
    return from_arrow(stream, options, "the table");
  });
}

void bind_options(nb::module_& module) {
  nb::enum_<RegressionLoss>(module, "Loss")
      .value("mse", RegressionLoss::mse)
      .value("mae", RegressionLoss::mae)
      .value("huber", RegressionLoss::huber)
      .value("quantile", RegressionLoss::quantile)
      .value("poisson", RegressionLoss::poisson)
      .value("tweedie", RegressionLoss::tweedie);

  nb::class_<DNNOptions>(module, "ModelOptions")
      .def(nb::init())
      .def_rw("targets", &DNNOptions::targets)
      .def_rw("weight_column", &DNNOptions::weight_column)
      .def_rw("hidden_units", &DNNOptions::hidden_units)
      .def_rw("dropout", &DNNOptions::dropout)
      .def_rw("categorical", &DNNOptions::categorical)
      .def_rw("text", &DNNOptions::text)
      .def_rw("ignore", &DNNOptions::ignore)
      .def_rw("keep", &DNNOptions::keep)
      .def_rw("loss", &DNNOptions::loss)
      .def_rw("quantiles", &DNNOptions::quantiles)
      .def_rw("huber_delta", &DNNOptions::huber_delta, nb::arg().none())
      .def_rw("exposure_column", &DNNOptions::exposure_column)
      .def_rw("tweedie_power", &DNNOptions::tweedie_power)
      .def_rw("class_weights", &DNNOptions::class_weights)
      .def_rw("balance_classes", &DNNOptions::balance_classes)
      .def_rw("threshold", &DNNOptions::threshold, nb::arg().none());

  nb::class_<TrainOptions>(module, "TrainOptions")
      .def(nb::init())
      .def_rw("epochs", &TrainOptions::epochs, nb::arg().none())
      .def_rw("steps", &TrainOptions::steps, nb::arg().none())
      .def_rw("batch_size", &TrainOptions::batch_size, nb::arg().none())
      .def_rw("learning_rate", &TrainOptions::learning_rate, nb::arg().none())
      .def_rw("optimizer", &TrainOptions::optimizer)
      .def_rw("seed", &TrainOptions::seed)
      .def("split_by",
           [](TrainOptions& options, const std::string& time, const std::string& group) {
             options.validation_by = {.time = time, .group = group};
           })
      .def("run_on", [](TrainOptions& options, const std::string& strategy,
                        const std::vector<std::string>& devices, std::int64_t threads) {
        options.strategy = make_strategy(
            strategy, {.devices = {devices.begin(), devices.end()}, .threads = threads});
      });
}

}  // namespace
}  // namespace tensorlite::python

NB_MODULE(_core, module) {
  module.attr("version") = TENSORLITE_VERSION;
  const nanobind::exception<tensorlite::Error> error(module, "Error", PyExc_ValueError);
  nanobind::module_::import_("atexit").attr("register")(
      nanobind::cpp_function(tensorlite::python::Admission::close));
  tensorlite::python::bind_tables(module);
  tensorlite::python::bind_options(module);
  tensorlite::python::bind_estimators(module);
}
