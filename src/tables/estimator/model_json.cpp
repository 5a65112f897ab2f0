#include "tables/estimator/model_json.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "io/utf8.h"
#include "tables/estimator/model_guard.h"
#include "tables/estimator/options.h"

namespace tensorlite::detail {
namespace {

using Json = nlohmann::json;
using Kind = Feature::Kind;
using Texts = std::vector<std::string>;
using Numbers = std::vector<double>;

constexpr const char* format_name = "tensorlite.estimator";
constexpr int format_version = 3;
/// In the order of Feature::Kind.
constexpr std::array<std::string_view, 9> kind_names = {
    "numeric", "piecewise_linear", "bucketized", "vocabulary", "hashed",
    "crossed", "calendar",         "ids",        "free_text"};
/// In the order of ColumnKind.
constexpr std::array<std::string_view, 4> column_kind_names = {"numeric", "categorical", "date",
                                                               "time"};
/// The members of a column's format that are text.
constexpr std::array<std::pair<const char*, std::string ColumnFormat::*>, 6> format_texts = {
    {{"decimal", &ColumnFormat::decimal},
     {"thousands", &ColumnFormat::thousands},
     {"delimiter", &ColumnFormat::delimiter},
     {"unit", &ColumnFormat::unit},
     {"date_order", &ColumnFormat::date_order},
     {"time_zone", &ColumnFormat::time_zone}}};
constexpr std::array<std::string_view, 2> task_names = {"regression", "classification"};
constexpr std::array<std::string_view, 4> period_names = {"month", "day_of_month", "weekday",
                                                          "hour"};

void require(bool holds, std::string_view what) {
  if (!holds) {
    fail("{} is not valid", what);
  }
}

template <class Enum, std::size_t Count>
Enum named(const std::array<std::string_view, Count>& names, const Json& name, const char* what) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  require(found != names.end(), what);
  return static_cast<Enum>(found - names.begin());
}

Json feature_json(const Feature& feature) {
  Json json = {{"kind", kind_names[static_cast<std::size_t>(feature.kind)]}};
  const auto set_if = [&](bool is_used, const char* key, const Json& value) {
    if (is_used) {
      json[key] = value;
    }
  };
  set_if(feature.kind != Kind::crossed, "column", feature.column);
  set_if(feature.buckets != 0, "buckets", feature.buckets);
  set_if(!feature.boundaries.empty(), "boundaries", feature.boundaries);
  set_if(!feature.vocabulary.empty(), "vocabulary", feature.vocabulary);
  set_if(feature.embedding_width != 0, "embedding_width", feature.embedding_width);
  set_if(feature.kind == Kind::calendar, "period",
         period_names[static_cast<std::size_t>(feature.period)]);
  for (const Feature& part : feature.parts) {
    json["parts"].push_back(feature_json(part));
  }
  return json;
}

Feature parse_feature(const Json& json) {
  Feature feature{.kind = named<Kind>(kind_names, json.at("kind"), "a feature's kind"),
                  .column = json.value("column", ""),
                  .buckets = json.value("buckets", std::int64_t{0}),
                  .boundaries = json.value("boundaries", Numbers()),
                  .vocabulary = json.value("vocabulary", Texts()),
                  .embedding_width = json.value("embedding_width", std::int64_t{0})};
  if (feature.kind == Kind::calendar) {
    feature.period = named<Feature::Period>(period_names, json.at("period"), "a feature's period");
  }
  for (const Json& part : json.value("parts", Json::array())) {
    feature.parts.push_back(parse_feature(part));
  }
  return feature;
}

Json fitted_json(const FittedFeature& fitted) {
  Json json = feature_json(fitted.feature);
  json["has_other"] = fitted.has_other;
  if (is_scaled(fitted.feature)) {
    json["median"] = fitted.median;
    json["scale"] = fitted.scale;
    json["minimum"] = fitted.minimum;
    json["maximum"] = fitted.maximum;
  }
  if (fitted.joins_accents &&
      (fitted.feature.kind == Kind::hashed || fitted.feature.kind == Kind::crossed)) {
    json["joins_accents"] = true;
  }
  if (!fitted.bin_means.empty()) {
    json["bin_means"] = fitted.bin_means;
  }
  if (fitted.period) {
    json["time_period"] = *fitted.period;
  }
  if (fitted.is_exposure) {
    json["is_exposure"] = true;
  }
  if (fitted.text) {
    json["gram_buckets"] = fitted.text->buckets;
    json["scores"] = fitted.text->scores;
  }
  return json;
}

FittedFeature parse_fitted(const Json& json) {
  FittedFeature fitted{.feature = parse_feature(json),
                       .has_other = json.at("has_other"),
                       .joins_accents = json.value("joins_accents", false),
                       .is_exposure = json.value("is_exposure", false)};
  check_feature(fitted.feature);
  if (is_scaled(fitted.feature)) {
    fitted.median = json.at("median");
    fitted.scale = json.at("scale");
    fitted.minimum = json.at("minimum");
    fitted.maximum = json.at("maximum");
    require(fitted.minimum <= fitted.maximum, "a feature's range");
  }
  if (json.contains("time_period")) {
    fitted.period = json.at("time_period").get<double>();
    require(*fitted.period >= 0 && fitted.minimum < fitted.maximum, "a time's period");
  }
  if (fitted.feature.kind == Kind::free_text) {
    const TextModel words{json.at("gram_buckets"), json.at("scores")};
    require(words.buckets >= TextModel::least_buckets && words.buckets <= TextModel::most_buckets &&
                std::has_single_bit(static_cast<std::uint64_t>(words.buckets)) &&
                words.scores > 0 && words.scores <= Signal::most_width,
            "the size of a free text's model");
    fitted.text = std::make_shared<const TextModel>(words);
  }
  if (fitted.feature.kind == Kind::piecewise_linear) {
    fitted.bin_means = json.at("bin_means").get<Numbers>();
    const std::int64_t bins = std::ssize(fitted.bin_means);
    require(bins > 0 && bins <= fitted.feature.buckets &&
                bins + 1 == std::ssize(fitted.feature.boundaries),
            "a feature's number of bins");
  }
  require(fitted.feature.kind != Kind::vocabulary || !fitted.feature.vocabulary.empty(),
          "a feature's vocabulary");
  require(fitted.feature.kind != Kind::calendar || !fitted.feature.boundaries.empty(),
          "a feature's list of periods");
  return fitted;
}

Json format_json(const ColumnFormat& format) {
  Json json = {{"name", format.name},
               {"kind", column_kind_names[static_cast<std::size_t>(format.kind)]}};
  for (const auto& member : format_texts) {
    if (!(format.*member.second).empty()) {
      json[member.first] = format.*member.second;
    }
  }
  if (format.kind == ColumnKind::numeric) {
    json["minimum"] = format.minimum;
    json["maximum"] = format.maximum;
  }
  if (!format.missing.empty()) {
    json["missing"] = format.missing;
  }
  return json;
}

ColumnFormat parse_format(const Json& json) {
  ColumnFormat format{
      .name = json.at("name"),
      .kind = named<ColumnKind>(column_kind_names, json.at("kind"), "a column's kind"),
      .minimum = json.value("minimum", 0.0),
      .maximum = json.value("maximum", 0.0),
      .missing = json.value("missing", Texts())};
  for (const auto& member : format_texts) {
    format.*member.second = json.value(member.first, "");
  }
  return CellReader(format).format();
}

/// Version 1 named its dates, and had one list of missing and one order of dates for all columns.
std::vector<ColumnFormat> formats_of_version_1(const Json& json, const FittedModel& model,
                                               const std::vector<FittedFeature>& features) {
  std::vector<ColumnFormat> formats;
  Dictionary names;
  const ColumnFormat usual{.unit = std::string(unknown_unit),
                           .date_order = json.at("date_order"),
                           .missing = json.at("missing").get<Texts>()};
  const auto format_of = [&](const std::string& name) -> ColumnFormat& {
    const std::int32_t index = names.add(name);
    formats.resize(names.size(), usual);
    formats[index].name = name;
    return formats[index];
  };
  for (const FittedFeature& fitted : features) {
    each_leaf(fitted.feature, [&](const Feature& leaf) {
      ColumnFormat& format = format_of(leaf.column);
      format.kind = reads_text(leaf) ? ColumnKind::categorical : format.kind;
      format.minimum = is_scaled(fitted.feature) ? fitted.minimum : format.minimum;
      format.maximum = is_scaled(fitted.feature) ? fitted.maximum : format.maximum;
    });
  }
  for (const std::string& name : json.at("date_columns").get<Texts>()) {
    format_of(name).kind = ColumnKind::date;
  }
  for (std::size_t t = 0; t < model.options.targets.size(); ++t) {
    ColumnFormat& format = format_of(model.options.targets[t]);
    if (model.target.is_class()) {
      format.kind = ColumnKind::categorical;
    } else {
      format.minimum = model.target.scales[t].minimum;
      format.maximum = model.target.scales[t].maximum;
    }
  }
  if (!model.options.weight_column.empty()) {
    format_of(model.options.weight_column);
  }
  return formats;
}

Json calibration_json(const Calibration& calibration) {
  Json json = {{"rows", calibration.rows},
               {"scores", calibration.scores},
               {"base", calibration.spread.base},
               {"terms", Json::array()}};
  if (calibration.spread.exposure >= 0) {
    json["exposure"] = {{"slot", calibration.spread.exposure},
                        {"largest", calibration.spread.largest_exposure}};
  }
  for (const Spread::Term& term : calibration.spread.terms) {
    json["terms"].push_back(
        {{"slot", term.slot}, {"edges", term.edges}, {"factors", term.factors}});
  }
  return json;
}

Calibration parse_calibration(const Json& json, const Encoder& encoder) {
  Calibration calibration{{json.at("base")}, json.at("rows"), json.at("scores").get<Numbers>()};
  require(!calibration.scores.empty() && std::ssize(calibration.scores) <= calibration.rows &&
              calibration.rows < std::int64_t{1} << 32,
          "the number of the intervals' scores");
  if (Spread& spread = calibration.spread; json.contains("exposure")) {
    spread.exposure = json["exposure"].at("slot");
    spread.largest_exposure = json["exposure"].at("largest");
    require(spread.exposure < std::ssize(encoder.slots()) && spread.largest_exposure > 0,
            "the exposure of the intervals");
  }
  for (const Json& each : json.at("terms")) {
    const Spread::Term& term = calibration.spread.terms.emplace_back(Spread::Term{
        each.at("slot"), each.at("edges").get<Numbers>(), each.at("factors").get<Numbers>()});
    require(term.slot >= Spread::Term::of_prediction && term.slot < std::ssize(encoder.slots()) &&
                term.factors.size() == term.edges.size() + 1,
            "a term of the intervals");
  }
  return calibration;
}

Json targets_json(const FittedModel& model) {
  const std::vector<std::string>& names = model.options.targets;
  if (model.target.is_class()) {
    return Json::array({{{"column", names[0]},
                         {"classes", model.target.classes},
                         {"weights", model.target.class_weights}}});
  }
  Json json = Json::array();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const TargetScale& scale = model.target.scales[i];
    json.push_back({{"column", names[i]},
                    {"centre", scale.centre},
                    {"scale", scale.scale},
                    {"minimum", scale.minimum},
                    {"maximum", scale.maximum},
                    {"never_negative", scale.is_never_negative}});
    if (!model.calibrations.empty()) {
      json.back()["intervals"] = calibration_json(model.calibrations[i]);
    }
  }
  return json;
}

FittedTarget parse_target(const Json& json, Task task, const DNNOptions& options) {
  FittedTarget target(task, options);
  if (task == Task::classification) {
    target.classes = json.at(0).at("classes").get<Texts>();
    require(target.classes.size() >= 2, "the list of classes");
    target.class_weights = json.at(0).value("weights", Numbers());
    require(target.class_weights.empty() || (target.class_weights.size() == target.classes.size() &&
                                             std::ranges::min(target.class_weights) > 0),
            "the list of the classes' weights");
    target.set_threshold(options.threshold);
    return target;
  }
  for (const Json& each : json) {
    const TargetScale& scale = target.scales.emplace_back(
        TargetScale{each.at("centre"), each.at("scale"), each.at("minimum"), each.at("maximum"),
                    each.value("never_negative", false)});
    require(scale.minimum <= scale.maximum && scale.scale >= 0, "the target's range");
  }
  return target;
}

DNNOptions parse_options(const Json& json) {
  DNNOptions options{.hidden_units = json.at("hidden_units").get<std::vector<std::int64_t>>(),
                     .dropout = json.at("dropout"),
                     .weight_column = json.at("weight_column"),
                     .ignore = json.at("ignore").get<Texts>(),
                     .keep = json.at("keep").get<Texts>(),
                     .loss = named<RegressionLoss>(loss_names, json.at("loss"), "the loss"),
                     .quantiles = json.at("quantiles").get<Numbers>(),
                     .class_weights = json.at("class_weights").get<std::map<std::string, double>>(),
                     .balance_classes = json.at("balance_classes")};
  if (!json.at("huber_delta").is_null()) {
    options.huber_delta = json.at("huber_delta").get<double>();
  }
  options.text = json.value("text", Texts());
  options.categorical = json.value("categorical", Texts());
  options.exposure_column = json.value("exposure_column", "");
  options.tweedie_power = json.value("tweedie_power", options.tweedie_power);
  if (json.contains("threshold")) {
    options.threshold = json.at("threshold").get<double>();
  }
  for (const Json& target : json.at("targets")) {
    options.targets.push_back(target.at("column"));
  }
  for (const Json& feature : json.at("requested_features")) {
    options.features.push_back(parse_feature(feature));
  }
  return options;
}

Json forest_json(const FittedModel& model) {
  Json json = {
      {"share", model.forest_share}, {"depth", model.forest.depth}, {"slots", Json::array()}};
  for (const Forest::Input& input : model.forest.inputs) {
    json["slots"].push_back(input.slot);
  }
  return json;
}

void parse_forest(const Json& json, FittedModel& model) {
  model.forest_share = json.at("share");
  model.forest = {.depth = json.at("depth"),
                  .outputs = model.target.classes.size() == 2 ? 1 : model.target.outputs()};
  require(model.forest.depth > 0 && model.forest.depth <= Forest::most_depth, "the trees' depth");
  for (const std::int64_t slot : json.at("slots").get<std::vector<std::int64_t>>()) {
    require(slot >= 0 && slot < std::ssize(model.encoder.slots()), "an input of the trees");
    model.forest.inputs.push_back({slot});
  }
}

void parse_trends(const Json& json, FittedModel& model) {
  const std::vector<Slot>& slots = model.encoder.slots();
  for (const Json& each : json) {
    const Trend& trend =
        model.trends.emplace_back(Trend{each.at("slot"), each.at("slopes").get<Numbers>()});
    require(trend.slot >= 0 && trend.slot < std::ssize(slots) &&
                std::ssize(trend.slopes) == model.target.outputs(),
            "a trend");
  }
}

FittedModel parse_model(const Json& json) {
  const auto task = named<Task>(task_names, json.at("task"), "the task");
  FittedModel model{.options = checked(task, parse_options(json)),
                    .encoding = json.value("encoding", ""),
                    .linear_share = json.at("linear_share"),
                    .constant = json.at("constant").get<Numbers>()};
  model.target = parse_target(json.at("targets"), task, model.options);
  require(std::ssize(model.constant) == model.target.outputs(), "the constant");
  std::vector<FittedFeature> features;
  for (const Json& feature : json.at("features")) {
    features.push_back(parse_fitted(feature));
  }
  if (json.at("version") == 1) {
    model.formats = formats_of_version_1(json, model, features);
  } else {
    std::ranges::transform(json.at("columns"), std::back_inserter(model.formats), parse_format);
  }
  model.encoder = Encoder(std::move(features), model.formats);
  require(model.input_formats().size() == model.encoder.columns().size(), "the list of columns");
  if (task == Task::regression && json.at("targets").at(0).contains("intervals")) {
    for (const Json& target : json.at("targets")) {
      model.calibrations.push_back(parse_calibration(target.at("intervals"), model.encoder));
    }
  }
  require(std::ranges::count(model.encoder.slots(), Slot::Kind::exposure, &Slot::kind) ==
              (model.options.exposure_column.empty() ? 0 : 1),
          "the exposure");
  parse_trends(json.value("trends", Json::array()), model);
  if (json.contains("trees")) {
    parse_forest(json.at("trees"), model);
  }
  double shares = model.linear_share + model.forest_share;
  for (const Json& member : json.at("networks")) {
    const std::vector<std::int64_t> units =
        member.value("hidden_units", model.options.hidden_units);
    check_hidden_units(units);
    model.members.push_back({model.make_network(member.at("bins"), units), member.at("share")});
    shares += model.members.back().share;
  }
  require(std::abs(shares - 1) < 1e-9, "the sum of the shares");
  return model;
}

Json parse_json(const std::string& json, const std::string& file) {
  require_within_limits(json, file);
  Json parsed = Json::parse(json);
  if (!parsed.is_object() || parsed["format"] != format_name) {
    fail("{}: the file does not describe a tensorlite model. Choose another folder.", file);
  }
  if (parsed["version"].is_number() && parsed["version"] > format_version) {
    fail(
        "{}: the model has format version {}, which is newer than this library's {}. Upgrade "
        "tensorlite.",
        file, parsed["version"].dump(), format_version);
  }
  require_checksum(parsed, file);
  return parsed;
}

}  // namespace

std::string write_description(const FittedModel& model, const std::string& checksum) {
  Json json = {
      {"format", format_name},
      {"version", format_version},
      {"task", task_names[static_cast<std::size_t>(model.target.task)]},
      {"targets", targets_json(model)},
      {"hidden_units", model.options.hidden_units},
      {"dropout", model.options.dropout},
      {"weight_column", model.options.weight_column},
      {"ignore", model.options.ignore},
      {"keep", model.options.keep},
      {"text", model.options.text},
      {"categorical", model.options.categorical},
      {"exposure_column", model.options.exposure_column},
      {"tweedie_power", model.options.tweedie_power},
      {"trends", Json::array()},
      {"loss", loss_names[static_cast<std::size_t>(model.options.loss)]},
      {"quantiles", model.options.quantiles},
      {"huber_delta", model.options.huber_delta ? Json(*model.options.huber_delta) : Json()},
      {"class_weights", model.options.class_weights},
      {"balance_classes", model.options.balance_classes},
      {"columns", Json::array()},
      {"encoding", model.encoding},
      {"constant", model.constant},
      {"requested_features", Json::array()},
      {"features", Json::array()},
      {"networks", Json::array()},
      {"linear_share", model.linear_share},
      {"weights_checksum", checksum}};
  if (model.options.threshold) {
    json["threshold"] = *model.options.threshold;
  }
  for (const ColumnFormat& format : model.formats) {
    json["columns"].push_back(format_json(format));
  }
  for (const Feature& feature : model.options.features) {
    json["requested_features"].push_back(feature_json(feature));
  }
  for (const FittedFeature& fitted : model.encoder.features()) {
    json["features"].push_back(fitted_json(fitted));
  }
  for (const FittedModel::Member& member : model.members) {
    json["networks"].push_back({{"bins", member.network.with_bins()},
                                {"hidden_units", member.network.hidden_units()},
                                {"share", member.share}});
  }
  if (model.forest_share > 0) {
    json["trees"] = forest_json(model);
  }
  for (const Trend& trend : model.trends) {
    json["trends"].push_back({{"slot", trend.slot}, {"slopes", trend.slopes}});
  }
  return with_checksum(json);
}

ModelDescription parse_description(const std::string& json, const std::string& file) {
  const Json parsed = parse_json(json, file);
  try {
    require(parsed.at("version").is_number_integer() && parsed.at("version") >= 1, "the version");
    return {parse_model(parsed), parsed.at("weights_checksum")};
  } catch (const std::exception& error) {
    fail("{}: the model is damaged: {}. Use another copy.", file, escaped(error.what(), 300));
  }
}

}  // namespace tensorlite::detail
