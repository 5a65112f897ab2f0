// The commands that describe a file, a model and the machine.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <unordered_set>

#include "commands.h"
#include "output.h"

namespace tensorlite::cli {
namespace {

const char* name_of(ColumnKind kind) {
  return std::array{"numeric", "categorical", "date", "time"}.at(static_cast<std::size_t>(kind));
}

/// What is shown of a column, added up part by part.
class Summary {
 public:
  /// `column` is a sample. It stops counting at `most_categories`.
  Summary(const Column& column, std::size_t most_categories)
      : name_(column.name()),
        kind_(column.kind()),
        is_text_(is_free_text(column)),
        most_categories_(most_categories) {}

  void add(const Column& part) {
    missing_ += part.missing();
    present_ += part.size() - part.missing();
    if (kind_ != ColumnKind::categorical) {
      for (const double number : part.numbers()) {
        infinite_ += std::isinf(number) ? 1 : 0;
        const double x = std::isinf(number) ? NAN : number;
        sum_ += std::isnan(x) ? 0 : x;
        minimum_ = std::fmin(minimum_, x);
        maximum_ = std::fmax(maximum_, x);
      }
      return;
    }
    constexpr std::size_t most_shown = 4;
    for (const std::string& category : part.categories()) {
      if (hashes_.size() < most_categories_ &&
          hashes_.insert(std::hash<std::string>()(category)).second &&
          hashes_.size() <= most_shown) {
        examples_ += (examples_.empty() ? "" : ", ") + shortened(category);
      }
    }
    has_more_ = hashes_.size() > most_shown;
  }

  [[nodiscard]] Json json() const {
    Json json = {{"name", name_}, {"kind", kind()}, {"missing", missing()}};
    if (kind_ == ColumnKind::categorical) {
      json["categories"] = hashes_.size();
      if (hashes_.size() == most_categories_) {
        json["has_more_categories"] = true;
      }
    } else if (kind_ != ColumnKind::numeric) {
      json.update({{"first", moment(minimum_)}, {"last", moment(maximum_)}});
    } else {
      json.update({{"mean", mean()}, {"minimum", minimum_}, {"maximum", maximum_}});
    }
    return json;
  }

  [[nodiscard]] std::string values() const {
    if (present_ == infinite_) {
      return "none";
    }
    if (kind_ == ColumnKind::date || kind_ == ColumnKind::time) {
      return "from " + moment(minimum_) + " to " + moment(maximum_);
    }
    if (kind_ == ColumnKind::numeric) {
      return "mean " + rounded(mean()) + ", from " + rounded(minimum_) + " to " + rounded(maximum_);
    }
    return std::to_string(hashes_.size()) + (hashes_.size() == most_categories_ ? " or more" : "") +
           (is_text_ ? " texts: " : " categories: ") + examples_ + (has_more_ ? ", ..." : "");
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const char* kind() const { return is_text_ ? "text" : name_of(kind_); }
  [[nodiscard]] std::int64_t missing() const { return missing_ + infinite_; }
  [[nodiscard]] std::int64_t infinite() const { return infinite_; }

 private:
  [[nodiscard]] double mean() const { return sum_ / static_cast<double>(present_ - infinite_); }
  [[nodiscard]] std::string moment(double seconds) const {
    return (kind_ == ColumnKind::date ? Column::of_dates : Column::of_times)("", {seconds}).text(0);
  }
  static std::string shortened(std::string_view text) {
    std::size_t end = std::min<std::size_t>(text.size(), 40);
    while (end < text.size() && (text[end] & 0xC0) == 0x80) {  // Inside a character.
      ++end;
    }
    return printable(text.substr(0, end)) + (end < text.size() ? "..." : "");
  }

  std::string name_;
  ColumnKind kind_;
  bool is_text_;
  std::size_t most_categories_;
  std::int64_t missing_ = 0;
  std::int64_t present_ = 0;
  std::int64_t infinite_ = 0;  // Of those present.
  double sum_ = 0;
  double minimum_ = NAN;
  double maximum_ = NAN;
  std::unordered_set<std::size_t> hashes_;
  std::string examples_;
  bool has_more_ = false;
};

void print_columns(const std::vector<Summary>& columns) {
  std::size_t width = 6;
  for (const Summary& column : columns) {
    width = std::clamp<std::size_t>(column.name().size(), width, 40);
  }
  const auto print = [&](std::string_view name, const char* kind, auto missing,
                         std::string_view values) {
    std::cout << std::left << std::setw(static_cast<int>(width)) << name << "  " << std::setw(11)
              << kind << std::right << std::setw(9) << missing << "  " << values << '\n';
  };
  print("column", "kind", "missing", "values");
  for (const Summary& column : columns) {
    print(printable(column.name()), column.kind(), column.missing(), column.values());
  }
}

/// "a, b".
std::string joined(const Json& list) {
  std::string line;
  for (const Json& item : list) {
    line += line.empty() ? "" : ", ";
    line += item.is_string() ? printable(item.get<std::string>()) : item.dump();
  }
  return line;
}

void print_model(const Json& model) {
  std::cout << "A " << model["task"].get<std::string>() << " model of " << joined(model["targets"])
            << ", trained for " << model["loss"].get<std::string>() << '\n';
  const auto print_list = [&](const char* title, const char* key) {
    if (!model[key].empty()) {
      std::cout << title << ": " << joined(model[key]) << '\n';
    }
  };
  print_list("Quantiles", "quantiles");
  print_list("Classes", "classes");
  print_list("Their weights", "class_weights");
  if (!model["threshold"].is_null()) {
    std::cout << "The second is predicted from a probability of " << rounded(model["threshold"])
              << '\n';
  }
  std::cout << "Networks: " << model["networks"] << ", with hidden layers of up to "
            << joined(model["hidden_units"]) << '\n'
            << "Trees: " << model["trees"] << ", with a share of " << rounded(model["tree_share"])
            << "; the linear model's is " << rounded(model["linear_share"]) << '\n'
            << "Weights: " << model["parameters"] << ", with the fingerprint "
            << model["fingerprint"].get<std::string>() << '\n';
  if (model["interval_rows"] > 0) {
    std::cout << "Intervals: calibrated on " << model["interval_rows"] << " held-out rows\n";
  }
  print_list("Numbers that are also taken as categories", "ids");
  print_list("A trend goes on after the last of", "trends");
  if (!model["exposure"].is_null()) {
    std::cout << "Predictions are in proportion to "
              << printable(model["exposure"].get<std::string>()) << '\n';
  }
  std::cout << "It reads " << model["columns"].size() << " columns:\n";
  for (const Json& column : model["columns"]) {
    std::cout << "  " << printable(column["name"].get<std::string>()) << ": "
              << column["kind"].get<std::string>();
    if (column.contains("minimum")) {
      std::cout << ", " << rounded(column["minimum"]) << " to " << rounded(column["maximum"]);
    }
    std::cout << '\n';
  }
}

void inspect_model(const std::string& folder, bool as_json) {
  const bool is_regressor = saved_task(folder) == Task::regression;
  const ModelSummary model =
      is_regressor ? DNNRegressor::load(folder).summary() : DNNClassifier::load(folder).summary();
  Json json = {{"task", is_regressor ? "regression" : "classification"},
               {"targets", model.targets},
               {"classes", model.classes},
               {"class_weights", model.class_weights},
               {"threshold", model.threshold ? Json(*model.threshold) : Json()},
               {"loss", model.loss},
               {"quantiles", model.quantiles},
               {"networks", model.networks},
               {"hidden_units", model.hidden_units},
               {"linear_share", model.linear_share},
               {"trees", model.trees},
               {"tree_share", model.tree_share},
               {"ids", model.ids},
               {"trends", model.trends},
               {"exposure", model.exposure_column.empty() ? Json() : Json(model.exposure_column)},
               {"parameters", model.parameters},
               {"fingerprint", model.fingerprint},
               {"interval_rows", model.interval_rows},
               {"columns", Json::array()}};
  for (const ColumnFormat& input : model.inputs) {
    Json column = {
        {"name", input.name},
        {"kind",
         std::ranges::count(model.free_text, input.name) > 0 ? "text" : name_of(input.kind)}};
    if (input.kind == ColumnKind::numeric) {
      column.update({{"minimum", input.minimum}, {"maximum", input.maximum}});
    }
    json["columns"].push_back(column);
  }
  as_json ? print_json(json) : print_model(json);
}

}  // namespace

void inspect(const Arguments& arguments) {
  if (std::error_code error;
      arguments.data.size() == 1 && std::filesystem::is_directory(arguments.data[0], error)) {
    inspect_model(arguments.data[0], arguments.json);
    return;
  }
  constexpr std::size_t most_categories = 1'000'000;  // In each column of a table on disk.
  CsvOptions options = arguments.csv;
  options.on_warning = warn;
  const TableStream table = stream_table(arguments.data, options, arguments.cache);
  const Table sample =
      table.fits_in_memory()
          ? table.load()
          : table.sample(1'000'000 / (100 + std::ssize(table.sample(0).columns())));
  std::vector<Summary> columns;
  for (const Column& column : sample.columns()) {
    columns.emplace_back(column, table.fits_in_memory() ? SIZE_MAX : most_categories);
  }
  table.for_each([&](const Table& part) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      columns[c].add(part.columns()[c]);
    }
  });
  for (const Summary& column : columns) {
    if (column.infinite() > 0) {
      warn("column '" + column.name() + "' is infinite in " + std::to_string(column.infinite()) +
           " of its rows, which a model reads as missing.");
    }
  }
  if (!arguments.json) {
    std::cout << table.rows() << " rows, " << columns.size() << " columns\n";
    print_columns(columns);
    return;
  }
  Json list = Json::array();
  std::ranges::transform(columns, std::back_inserter(list), &Summary::json);
  print_json({{"rows", table.rows()}, {"columns", list}});
}

void list_devices(const Arguments& arguments) {
  Json list = Json::array();
  for (const DeviceInfo& info : devices()) {
    list.push_back({{"device", to_string(info.device)},
                    {"name", info.name},
                    {"instruction_set", info.instruction_set},
                    {"cores", info.cores},
                    {"memory_bytes", info.memory_bytes},
                    {"libraries", info.libraries}});
    if (!arguments.json) {
      std::cout << info.device << ": " << info.name << ", " << info.cores
                << (info.device.kind() == Device::Kind::cpu ? " cores, " : " multiprocessors, ")
                << rounded(std::ldexp(static_cast<double>(info.memory_bytes), -30), 3) << " GiB, "
                << info.instruction_set;
      for (const std::string& library : info.libraries) {
        std::cout << ", " << library;
      }
      std::cout << '\n';
    }
  }
  if (arguments.json) {
    print_json({{"devices", list}});
  }
}

}  // namespace tensorlite::cli
