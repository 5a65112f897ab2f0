#pragma once

// The flags that make a strategy: the same in the command, the examples and the benchmark.

#include <tensorlite/core/error.h>
#include <tensorlite/strategy/strategy.h>

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "validators.h"

namespace tensorlite::cli {

/// The secret in the file of --token-file.
inline std::string read_token(const std::string& path) {
  std::string token;
  if (!(std::ifstream(path) >> token)) {
    throw Error("--token-file: " + path + " cannot be read, or is empty.");
  }
  return token;
}

inline void add_security(CLI::App& app, StrategyOptions& options) {
  app.add_option_function<std::string>(
         "--token-file", [&options](const std::string& path) { options.token = read_token(path); },
         "Holds the job's secret. Default: $TENSORLITE_TOKEN")
      ->check(filled())
      ->type_name("FILE");
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    app.add_option(flag, path, help)->check(filled())->type_name("FILE");
  };
  add_file("--tls-certificate", options.tls_certificate, "Of a process that listens, in PEM");
  add_file("--tls-key", options.tls_key, "Its private key");
  add_file("--tls-authority", options.tls_authority, "The authority that callers trust");
  app.add_flag("--insecure", options.insecure, "Reach beyond loopback without a token");
}

class StrategyFlags {
 public:
  std::string name = "auto";
  StrategyOptions options{};

  void add_to(CLI::App& app) {
    const std::string group = app.option_defaults()->get_group();
    const bool shows_defaults = app.option_defaults()->get_always_capture_default();
    app.option_defaults()->always_capture_default(false);
    add_hardware(app);
    add_cluster(app);
    app.option_defaults()->group("Security");
    add_security(app, options);
    app.option_defaults()->group(group)->always_capture_default(shows_defaults);
  }

  /// Takes the job flags out of the arguments, before `app` parses the rest. Throws
  /// CLI::ParseError.
  void take_job(int& argc, char** argv) {
    try {
      const StrategyOptions job = take_job_flags(argc, argv);
      options.cluster = job.cluster;
      options.devices = job.devices;
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
  }

  /// Throws CLI::ParseError for flags that cannot go together, and Error as `make_strategy` does.
  [[nodiscard]] Strategy make() const { return make_strategy(name, all_options()); }

  /// `options`, with what the other flags say.
  [[nodiscard]] StrategyOptions all_options() const {
    StrategyOptions all = options;
    if (!devices_.empty() && counts_gpus()) {
      throw CLI::ValidationError("--gpus and --devices both say which GPUs to use. Give one.");
    }
    all.devices.insert(all.devices.end(), devices_.begin(), devices_.end());
    if (name == "single" && all.devices.size() > 1) {
      throw CLI::ValidationError(
          "--strategy single takes one device. Name one, or use --strategy mirrored.");
    }
    all.on_message = [](const std::string& message) { std::cerr << message + '\n'; };
    return all;
  }

  /// Those of --devices.
  [[nodiscard]] const std::vector<std::string>& devices() const { return devices_; }
  /// Whether --gpus asks for any.
  [[nodiscard]] bool counts_gpus() const {
    return !options.devices.empty() || (options.cluster && options.cluster->gpus > 0);
  }

 private:
  static std::string check_device(const std::string& device) {
    try {
      static_cast<void>(Device(device));
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  /// Lists a flag that `take_job` reads.
  static void describe(CLI::App& app, const char* flag, const char* type, const char* help) {
    app.add_option(flag)->description(help)->type_name(type);
  }

  void add_hardware(CLI::App& app) {
    app.option_defaults()->group("Hardware");
    app.add_option("--strategy", name, "How the work is shared. Default: auto")
        ->check(CLI::IsMember({"auto", "single", "mirrored", "multi-worker", "parameter-server"}))
        ->type_name("NAME");
    app.add_option("--devices", devices_, "One replica on each: cpu:0,cpu:1 or cuda:0,cuda:1")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Validator(check_device, ""))
        ->type_name("A,B");
    describe(app, "--gpus", "N", "Or this many GPUs, from cuda:0. A server takes none");
    app.add_option(
           "--threads", options.threads,
           "The most CPU threads, or 0 for every core (" + std::to_string(options.threads) + ')')
        ->transform(whole_number(0, 4096))
        ->type_name("N");
    app.add_option("--precision", options.precision,
                   "Of large products; tf32 needs a GPU. Default: float32")
        ->check(CLI::IsMember({"float32", "tf32", "bfloat16"}))
        ->type_name("NAME");
    app.add_option_function<std::string>(
           "--gpu-memory", [this](const std::string& size) { limit_memory(size); },
           "The most to take of each GPU, such as 512MiB or 2.5GiB")
        ->type_name("SIZE");
  }

  void limit_memory(const std::string& size) {
    const std::map<std::string, double> units = {
        {"", 1},       {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"K", 0x1p10},
        {"M", 0x1p20}, {"G", 0x1p30},   {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9}};
    double bytes = 0;
    const auto unit =
        units.find(std::from_chars(size.data(), size.data() + size.size(), bytes).ptr);
    bytes *= unit == units.end() ? 0 : unit->second;
    if (std::isnan(bytes) || bytes < 1024 || bytes > 0x1p60) {
      throw CLI::ValidationError("--gpu-memory", "'" + size + "' is not a size such as 2.5GiB.");
    }
    options.gpu_memory_bytes = static_cast<std::int64_t>(bytes);
  }

  void add_cluster(CLI::App& app) {
    app.option_defaults()->group(
        "Cluster (`tensorlite launch` or TF_CONFIG replaces the first four)");
    describe(app, "--job_name", "ps|worker", "What this process is. A server needs no data");
    describe(app, "--task_id", "N", "Its place in its list, from 0");
    describe(app, "--ps_hosts", "HOST:PORT,...", "The parameter servers, if any");
    describe(app, "--worker_hosts", "HOST:PORT,...", "The workers, the chief first");
    app.add_option("--compression", options.compression, "Of gradients, for slow links")
        ->check(CLI::IsMember({"none", "bfloat16", "powersgd"}))
        ->type_name("NAME");
    app.add_option("--compression-rank", options.compression_rank, "PowerSGD's rank (4)")
        ->transform(whole_number(1, 1024))
        ->type_name("N");
    app.add_flag("--asynchronous", options.asynchronous,
                 "With servers: workers do not wait for each other");
    app.add_option("--peer-timeout", options.peer_timeout_seconds,
                   "After which a peer that is dead or cut off is lost (30)")
        ->check(seconds())
        ->type_name("SECONDS");
    app.add_option("--start-timeout", options.start_timeout_seconds,
                   "For the other processes to start (600)")
        ->check(seconds())
        ->type_name("SECONDS");
  }

  std::vector<std::string> devices_;
};

}  // namespace tensorlite::cli
