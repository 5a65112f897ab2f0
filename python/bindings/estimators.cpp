// Training, predicting and saving, all without the interpreter's lock.

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <tensorlite/train/estimator.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "bindings.h"

namespace tensorlite::python {
namespace {

using Array = nb::ndarray<nb::numpy, double>;
using WithoutLock = nb::call_guard<Unlocked>;
using Clock = std::chrono::steady_clock;

/// A flat array that owns `values`.
Array to_array(std::vector<double> values) {
  auto* const kept = new std::vector(std::move(values));
  const nb::capsule owner(
      kept, [](void* own) noexcept { delete static_cast<std::vector<double>*>(own); });
  return {kept->data(), {kept->size()}, owner};
}

Array to_array(const Tensor& values) { return to_array(values.to_vector<double>()); }

/// Runs `work` on at most `threads` threads, while Python's other threads go on.
template <class Work>
auto unlocked(std::int64_t threads, const Work& work) {
  const Unlocked unlocked;
  const ThreadLimit limit(threads);
  return work();
}

/// Lets signals' handlers run, as Ctrl-C's, from work that is without the lock.
class Attention {
 public:
  /// Throws what a handler or `then` raises. Taking the lock can cost milliseconds, and a step only
  /// microseconds, so most calls do nothing.
  void pay(const std::function<void()>& then = [] {}) {
    if (Clock::now() - last_ >= std::chrono::milliseconds(100)) {
      const Locked lock;
      if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
      }
      then();
      last_ = Clock::now();
    }
  }

 private:
  Clock::time_point last_ = Clock::now();
};

std::string train(Estimator& model, const Table& table, TrainOptions options, std::int64_t threads,
                  nb::handle progress, nb::handle warn) {
  std::exception_ptr raised;
  Attention attention;
  options.on_warning = warnings_to(warn);
  options.keep_stopped_model = false;
  options.on_progress = [&](const TrainProgress& now) {
    try {
      attention.pay([&] { progress(now.fraction, now.loss); });
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    return !raised;
  };
  const TrainResult result = unlocked(threads, [&] { return model.train(table, options); });
  if (raised) {
    std::rethrow_exception(raised);
  }
  return to_string(result);
}

Array outputs(const Estimator& model, const Table& table, std::int64_t threads, nb::handle warn) {
  return to_array(unlocked(threads, [&] {
    std::vector<double> all;
    Attention attention;
    const auto take = [&](std::int64_t, const Tensor& block) {
      std::ranges::copy(block.to_vector<double>(), std::back_inserter(all));
      attention.pay();
    };
    model.predict_in_blocks(table, take, {warnings_to(warn)});
    return all;
  }));
}

auto explain(const Estimator& model, const Table& table, const std::string& target,
             std::int64_t threads, nb::handle warn) {
  constexpr std::int64_t block_rows = 256;
  std::vector<std::string> columns;
  std::vector<double> base;
  std::vector<double> because;
  unlocked(threads, [&] {
    Attention attention;
    // The warnings are about all the rows, so they are not left to the blocks.
    model.predict_in_blocks(table, [&](std::int64_t, const Tensor&) { attention.pay(); },
                            {warnings_to(warn)});
    for (std::int64_t first = 0; first == 0 || first < table.rows(); first += block_rows) {
      std::vector<std::int64_t> rows(std::min(block_rows, table.rows() - first));
      std::iota(rows.begin(), rows.end(), first);
      const Explanation why = model.explain(table.take(rows), {target});
      columns = why.columns;
      std::ranges::copy(why.base.to_vector<double>(), std::back_inserter(base));
      std::ranges::copy(why.because.to_vector<double>(), std::back_inserter(because));
      attention.pay();
    }
  });
  return std::tuple(columns, to_array(std::move(base)), to_array(std::move(because)));
}

auto interval(const DNNRegressor& model, const Table& table, double level, std::int64_t threads,
              nb::handle warn) {
  const Interval bounds = unlocked(threads, [&] {
    Attention attention;
    return model.predict_interval(table, level, {warnings_to(warn), [&] { attention.pay(); }});
  });
  return std::pair(to_array(bounds.lower), to_array(bounds.upper));
}

std::vector<std::int64_t> decide(
    const DNNClassifier& model,
    const nb::ndarray<const double, nb::ndim<2>, nb::c_contig>& probabilities) {
  const std::size_t classes = probabilities.shape(1);
  std::vector<std::int64_t> chosen(probabilities.shape(0));
  for (std::size_t row = 0; row < chosen.size(); ++row) {
    chosen[row] = model.decide({probabilities.data() + row * classes, classes});
  }
  return chosen;
}

std::vector<std::string> inputs(const Estimator& model) {
  std::vector<std::string> names;
  for (const ColumnFormat& input : model.csv_for_predict().formats) {
    names.push_back(input.name);
  }
  return names;
}

}  // namespace

void bind_estimators(nb::module_& module) {
  nb::class_<Estimator>(module, "Model")
      .def("train", train)
      .def("outputs", outputs)
      .def("explain", explain)
      .def("inputs", inputs)
      .def("read_options", &Estimator::csv_for_predict)
      .def("save", &Estimator::save, WithoutLock())
      .def("export_onnx", &Estimator::export_onnx, WithoutLock());

  nb::class_<DNNRegressor, Estimator>(module, "Regressor")
      .def(nb::init<DNNOptions>())
      .def_static("load", &DNNRegressor::load, WithoutLock())
      .def("targets", &DNNRegressor::targets)
      .def("output_names", &DNNRegressor::outputs)
      .def("quantiles", [](const DNNRegressor& model) { return model.summary().quantiles; })
      .def("interval", interval);

  nb::class_<DNNClassifier, Estimator>(module, "Classifier")
      .def(nb::init<DNNOptions>())
      .def_static("load", &DNNClassifier::load, WithoutLock())
      .def("classes", &DNNClassifier::classes)
      .def("decide", decide);
}

}  // namespace tensorlite::python
