#include "report_json.h"

namespace tensorlite::cli {

std::vector<std::string> device_names(const std::vector<Device>& devices) {
  std::vector<std::string> names;
  names.reserve(devices.size());
  for (const Device device : devices) {
    // A replica always has its number, so that a list reads alike throughout.
    names.push_back(device == Device() && devices.size() > 1 ? "cpu:0" : to_string(device));
  }
  return names;
}

Json report_json(const StepReport& report) {
  Json advice = Json::array();
  for (const Advice& each : report.advice) {
    advice.push_back({{"cause", each.cause}, {"text", each.text}, {"gain", each.gain}});
  }
  return {{"time",
           {{"input", report.time.input},
            {"compute", report.time.compute},
            {"communication", report.time.communication},
            {"other", report.time.other}}},
          {"bound", report.time.bound()},
          {"gflops", report.gflops},
          {"peak_gflops", report.peak_gflops},
          {"advice", advice},
          {"devices", device_names(report.devices)},
          {"choice", report.choice.empty() ? Json() : Json(report.choice)},
          {"fingerprint", report.fingerprint.empty() ? Json() : Json(report.fingerprint)}};
}

Json candidate_json(const Candidate& candidate) {
  Json json = {{"name", candidate.name},
               {"flags", candidate.flags},
               {"strategy", candidate.strategy},
               {"examples_per_s", candidate.examples_per_s},
               {"train_loss", candidate.train_loss},
               {"error", nullptr}};
  json.update(report_json(candidate));
  if (!candidate.error.empty()) {
    json.update({{"error", candidate.error},
                 {"train_loss", nullptr},
                 {"time", nullptr},
                 {"bound", nullptr}});
  }
  return json;
}

Json comparison_json(const Comparison& comparison) {
  Json json = {{"steps", comparison.steps},
               {"candidates", Json::array()},
               {"best", comparison.best},
               {"sweep", Json::array()}};
  for (const Candidate& candidate : comparison.candidates) {
    json["candidates"].push_back(candidate_json(candidate));
  }
  for (const SweepPoint& point : comparison.sweep) {
    json["sweep"].push_back({{"width", point.width},
                             {"batch_size", point.batch_size},
                             {"examples_per_s", point.examples_per_s},
                             {"best", point.best}});
  }
  return json;
}

Candidate parse_candidate(const std::string& line) {
  const Json json = Json::parse(line);
  const Json& time = json.at("time");
  Candidate candidate{
      {.time = {time.at("input"), time.at("compute"), time.at("communication"), time.at("other")},
       .gflops = json.at("gflops"),
       .peak_gflops = json.at("peak_gflops")}};
  for (const Json& each : json.at("advice")) {
    candidate.advice.push_back({each.at("cause"), each.at("text"), each.at("gain")});
  }
  for (const Json& name : json.at("devices")) {
    candidate.devices.emplace_back(name.get<std::string>());
  }
  candidate.examples_per_s = json.at("examples_per_s");
  candidate.train_loss = json.at("train_loss");
  return candidate;
}

}  // namespace tensorlite::cli
