#include <tensorlite/strategy/launchers.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>

#include "commands.h"
#include "compare/contest.h"
#include "launch/launch.h"
#include "output.h"
#include "signals.h"
#include "strategy_flags.h"
#include "table_flags.h"

namespace tensorlite::cli {
namespace {

constexpr int failed_run = 1;
constexpr int bad_usage = 2;

constexpr const char* main_footer = R"(Example:
  tensorlite inspect diamonds.csv
  tensorlite train diamonds.csv --target price --model-dir model
  tensorlite predict model new.csv > predictions.csv

`tensorlite COMMAND --help` lists a command's flags.
Exit status: 0 done, 1 bad data or a failed run, 2 bad usage.)";

constexpr const char* train_footer =
    R"(With neither --epochs nor --steps, the run chooses its length on a validation split of the
training rows and blends the networks, trees and linear model that did best there. The test rows
never steer the model that is scored on them; the one that is saved has then learnt from every row
of DATA. With --epochs or --steps, one network trains exactly that long on the training rows.

With --model-dir, Ctrl-C and SIGTERM write a checkpoint that --resume goes on from. Without
--resume or --overwrite, a folder that holds an unfinished run is refused.)";

constexpr const char* compare_footer =
    R"(Every candidate trains the same network from the same seed for the same steps: 500, unless
--steps or --epochs says otherwise. The clusters run on this machine. --strategy sets only that
strategy against one core, and --devices adds a candidate.)";

constexpr const char* launch_footer = R"(Example:
  tensorlite launch --workers 4 -- tensorlite train diamonds.csv --target price

COMMAND is any program that uses tensorlite. Each copy gets its own cores, GPUs and port. The
chief's standard output is passed on as it is; all other lines are prefixed with their process.
The exit status is that of the first process that fails, or 1 if a signal ended it.

Across nodes, run it on each with the same --nodes and --chief, and its own --node-rank.
Every node then needs the same secret in TENSORLITE_TOKEN.)";

/// Everything that the command line can say.
struct Flags {
  Arguments arguments;
  StrategyFlags strategy;
  StrategyFlags compared;
  std::vector<std::string> words;  // All of it, as typed.
  LaunchOptions launch;
  int status = 0;
};

void add_json(CLI::App& app, Arguments& arguments) {
  app.add_flag("--json", arguments.json, "Print the result as one line of JSON");
}

void add_threads(CLI::App& app, Arguments& arguments) {
  app.add_option("--threads", arguments.threads, "The most CPU threads (default: every core)")
      ->transform(whole_number(0, 4096))
      ->type_name("N");
}

void add_importance(CLI::App& app, Arguments& arguments) {
  app.add_flag("--importance", arguments.importance, "Show how much each column matters");
}

CLI::Validator share() {
  return number<double>("between 0 and 1", [](double x) { return x > 0 && x < 1; });
}

void add_threshold(CLI::App& app, Arguments& arguments) {
  app.add_option("--threshold", arguments.model.threshold,
                 "The probability from which the second of two classes is predicted")
      ->check(share())
      ->type_name("P");
}

void add_model_dir(CLI::App& app, Arguments& arguments) {
  app.add_option("MODEL_DIR", arguments.model_dir, "A folder that train wrote")
      ->required()
      ->type_name("");
}

void add_saved_model(CLI::App& app, Arguments& arguments) {
  add_model_dir(app, arguments);
  add_files(app, arguments);
  add_threads(app, arguments);
  add_threshold(app, arguments);
}

void add_splits(CLI::App& app, Arguments& arguments) {
  app.add_option("--validation", arguments.validation, "Rows to choose the run's length on")
      ->check(filled())
      ->type_name("FILE");
  const auto add = [&](const char* name, std::string& column, const char* help) {
    return app.add_option(name, column, help)->check(filled())->type_name("COLUMN");
  };
  SplitBy& by = arguments.training.validation_by;
  CLI::Option* time = add("--split-by-time", by.time, "Hold out the latest rows");
  CLI::Option* group = add("--split-by-group", by.group, "Or whole groups")->excludes(time);
  add("--stratify", by.strata, "Or the same share of each value")->excludes(time)->excludes(group);
}

void set_class_weight(DNNOptions& model, const std::string& entry) {
  const std::size_t sign = entry.rfind('=');
  std::string weight = sign == std::string::npos ? "" : entry.substr(sign + 1);
  if (entry == "balanced") {
    model.balance_classes = true;
  } else if (positive()(weight).empty()) {
    model.class_weights[entry.substr(0, sign)] = std::stod(weight);
  } else {
    throw CLI::ValidationError("--class-weight", "give 'balanced', or CLASS=X with X above 0.");
  }
}

void add_loss(CLI::App& app, Arguments& arguments) {
  DNNOptions& model = arguments.model;
  const std::map<std::string, RegressionLoss> losses = {
      {"mse", RegressionLoss::mse},         {"mae", RegressionLoss::mae},
      {"huber", RegressionLoss::huber},     {"quantile", RegressionLoss::quantile},
      {"poisson", RegressionLoss::poisson}, {"tweedie", RegressionLoss::tweedie}};
  const auto choose = [&arguments, losses](const std::string& name) {
    if (!arguments.loss.empty() && arguments.loss != name) {
      throw CLI::ValidationError("the flags ask for both the " + arguments.loss + " and the " +
                                 name + " loss. Choose one.");
    }
    arguments.loss = name;
    arguments.model.loss = losses.at(name);
  };
  app.add_option_function<std::string>("--loss", choose, "What a regression minimises (mse)")
      ->check(CLI::IsMember(losses))
      ->type_name("NAME");
  add_list(app, "--quantiles", model.quantiles, "To predict, with that loss (0.1,0.5,0.9)")
      ->check(share())
      ->each([choose](const std::string& /*value*/) { choose("quantile"); })
      ->type_name("X,X");
  app.add_option("--huber-delta", model.huber_delta, "Default: the target's interquartile range")
      ->check(positive())
      ->each([choose](const std::string& /*value*/) { choose("huber"); })
      ->type_name("X");
  app.add_option("--tweedie-power", model.tweedie_power,
                 "Near 1 for counts, near 2 for amounts (1.5)")
      ->check(number<double>("between 1 and 2", [](double x) { return x > 1 && x < 2; }))
      ->each([choose](const std::string& /*value*/) { choose("tweedie"); })
      ->type_name("X");
  app.add_option("--exposure", model.exposure_column,
                 "With poisson or tweedie: what the target grows in proportion to")
      ->check(filled())
      ->type_name("COLUMN");
  app.add_option_function<std::vector<std::string>>(
         "--class-weight",
         [&model](const std::vector<std::string>& entries) {
           std::string class_so_far;  // A comma is part of a class until a weight has ended that.
           for (const std::string& entry : entries) {
             if (entry.find('=') == std::string::npos && entry != "balanced" &&
                 &entry != &entries.back()) {
               class_so_far += entry + ',';
             } else {
               set_class_weight(model, std::exchange(class_so_far, "") + entry);
             }
           }
         },
         "How much each class counts, or 'balanced'")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("CLASS=X,...");
}

void add_training_data(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->group("Data");
  app.add_option("--target", arguments.targets, "The column to predict, or several (required)")
      ->check(filled())
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  add_files(app, arguments);
  app.get_option("DATA")->required(false);
  CLI::Option* test = app.add_option("--test", arguments.test, "Rows to score the model on");
  test->check(filled())->type_name("FILE");
  app.add_option("--test-fraction", arguments.test_fraction, "Or the share to hold out (0.2)")
      ->check(fraction())
      ->excludes(test)
      ->type_name("X");
  add_splits(app, arguments);
  app.add_option("--task", arguments.task, "Default: classification for text or just two values")
      ->check(CLI::IsMember({"regression", "classification"}))
      ->type_name("TASK");
  add_column_flags(app, arguments.csv);
  add_list(app, "--keep", arguments.model.keep, "Columns to use though they look like identifiers")
      ->type_name("A,B");
  add_list(app, "--text", arguments.model.text,
           "Columns of free text, if they are not found as such")
      ->type_name("A,B");
  app.add_option("--weight", arguments.model.weight_column, "The column of how much rows count")
      ->type_name("COLUMN");
}

void add_training(CLI::App& app, Arguments& arguments) {
  TrainOptions& training = arguments.training;
  app.option_defaults()->group("Training");
  add_list(app, "--hidden", arguments.model.hidden_units, "Units in each hidden layer (128,128)")
      ->transform(whole_number(1, 65536))
      ->type_name("N,N");
  app.add_option("--dropout", arguments.model.dropout, "After each hidden layer (0)")
      ->check(fraction())
      ->type_name("P");
  add_loss(app, arguments);
  add_threshold(app, arguments);
  const auto add_count = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)->transform(whole_number(1))->type_name("N");
  };
  CLI::Option* epochs = add_count("--epochs", training.epochs, "Passes over the rows, in all");
  add_count("--steps", training.steps, "Or batches, in all")->excludes(epochs);
  add_count("--batch-size", training.batch_size, "Rows a step, over all replicas (64 to 1024)");
  app.add_option("--learning-rate", training.learning_rate, "The schedule's peak (about 0.004)")
      ->check(positive())
      ->type_name("X");
  app.add_option("--optimizer", training.optimizer, "Default: adamw")
      ->check(CLI::IsMember({"adamw", "adam", "sgd", "adagrad", "rmsprop"}))
      ->type_name("NAME");
  app.add_option("--seed", training.seed, "The same seed gives the same split and model (0)")
      ->transform(whole_number(INT64_MIN, INT64_MAX))
      ->type_name("N");
}

void add_results(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->group("Results");
  CLI::Option* folder =
      app.add_option("--model-dir", arguments.model_dir, "Where to save the model and checkpoints");
  folder->check(filled())->type_name("DIR");
  app.add_option("--checkpoint-every", arguments.training.checkpoint_every, "Write a checkpoint")
      ->transform(whole_number(1))
      ->needs(folder)
      ->type_name("STEPS");
  CLI::Option* resume = app.add_flag("--resume", arguments.training.resume,
                                     "Go on from the checkpoint, if there is one");
  resume->needs(folder);
  app.add_flag("--overwrite", arguments.training.overwrite, "Or replace that of an unfinished run")
      ->needs(folder)
      ->excludes(resume);
  app.add_option("--folds", arguments.folds,
                 "Score by so many runs, which each hold out other rows")
      ->transform(whole_number(2, 100))
      ->excludes("--test")
      ->excludes("--test-fraction")
      ->type_name("K");
  add_importance(app, arguments);
  add_json(app, arguments);
}

void add_report(CLI::App& app, Arguments& arguments) {
  app.add_option("--report", arguments.report, "Write the results as one HTML page, with charts")
      ->check(filled())
      ->type_name("FILE");
}

void add_pictures(CLI::App& app, Arguments& arguments) {
  add_report(app, arguments);
  app.add_option("--tensorboard", arguments.training.tensorboard, "Write the losses as they come")
      ->check(filled())
      ->type_name("DIR");
  app.add_flag("--profile", arguments.profile, "Time each kernel of 50 steps, and print a table");
  app.add_option("--trace", arguments.trace, "Write those times as a Chrome trace")
      ->check(filled())
      ->type_name("FILE");
}

void add_launch(CLI::App& app, LaunchOptions& launch) {
  const auto add_count = [&](const char* name, auto& value, int least, int most, const char* help) {
    return app.add_option(name, value, help)->transform(whole_number(least, most))->type_name("N");
  };
  app.footer(launch_footer);
  app.add_option("COMMAND")
      ->description("After --: the program and its arguments")
      ->expected(0, -1);
  add_count("--workers", launch.workers, 0, 1024, "Workers on this node")->required();
  add_count("--ps", launch.servers, 0, 1024, "Parameter servers on this node (0)");
  add_count("--gpus", launch.gpus, 0, 1024, "GPUs that each worker trains on");
  add_count("--max-restarts", launch.max_restarts, 0, 1'000'000,
            "How often to go on from the checkpoint after a failure (0)");
  add_count("--min-workers", launch.min_workers, 1, 1 << 20,
            "Go on while so many workers are left, and take in those that return (all)");
  add_count("--port", launch.first_port, 1, 65535,
            "The first of this node's ports, one for each process (any free)");
  app.add_option("--grace", launch.grace_seconds, "From a signal to stop until SIGKILL (30)")
      ->check(seconds())
      ->type_name("SECONDS");
  app.option_defaults()->group("Across nodes");
  add_count("--nodes", launch.nodes, 1, 4096, "How many launchers the job has (1)");
  add_count("--node-rank", launch.node_rank, 0, 4095, "Which this one is, from 0");
  app.add_option("--chief", launch.chief, "Node 0's address. The default port is 29400")
      ->type_name("HOST[:PORT]");
  app.add_option("--start-timeout", launch.control.start_timeout_seconds,
                 "For the other nodes (600)")
      ->check(seconds())
      ->type_name("SECONDS");
  app.option_defaults()->group("Security, for the command too");
  for (const auto& [own, name] : detail::security_variables) {
    const char* const value = std::getenv(name);
    launch.control.*own = value == nullptr ? "" : value;
  }
  add_security(app, launch.control);
}

void require_data(const Arguments& arguments) {
  if (arguments.data.empty() || arguments.targets.empty()) {
    throw CLI::RequiredError(arguments.data.empty() ? "DATA" : "--target");
  }
}

void train_or_serve(Flags& flags) {
  outlive_readers();
  Arguments& arguments = flags.arguments;
  arguments.training.strategy = flags.strategy.make();
  arguments.threads = flags.strategy.options.threads;
  if (arguments.training.strategy.is_server()) {
    serve(arguments.training.strategy);
  } else {
    require_data(arguments);
    train(arguments);
  }
}

void compare_all(Flags& flags) {
  outlive_readers();
  const StrategyFlags& given = flags.compared;
  if (given.options.cluster) {
    throw UsageError("compare starts its own clusters on this machine. Leave out the job's flags.");
  }
  require_data(flags.arguments);
  flags.arguments.threads = given.options.threads;
  compare(flags.arguments,
          {.arguments = flags.words, .strategy = given.name, .options = given.all_options()});
}

void add_commands(CLI::App& app, Flags& flags) {
  Arguments& arguments = flags.arguments;
  const auto add = [&](const char* name, void (*command)(const Arguments&), const char* help) {
    return std::ref(*app.add_subcommand(name, help)
                         ->group("Commands")
                         ->footer("")
                         ->callback([command, &arguments] { command(arguments); }));
  };
  CLI::App& training = add("train", train, "Train a model on a table and score it");
  training.footer(train_footer)->callback([&flags] { train_or_serve(flags); });
  add_training_data(training, arguments);
  add_training(training, arguments);
  flags.strategy.add_to(training);
  add_results(training, arguments);
  add_pictures(training, arguments);

  CLI::App& comparing = *app.add_subcommand("compare", "Time a model on every device and strategy");
  comparing.group("Commands")->footer(compare_footer)->callback([&flags] { compare_all(flags); });
  add_training_data(comparing, arguments);
  add_training(comparing, arguments);
  flags.compared.add_to(comparing);
  comparing.option_defaults()->group("Results");
  comparing.add_flag("!--no-sweep", arguments.sweeps, "Leave out other widths and batch sizes");
  add_report(comparing, arguments);
  add_json(comparing, arguments);

  CLI::App& scoring = add("evaluate", evaluate, "Score a saved model on a file with the target");
  add_saved_model(scoring, arguments);
  add_importance(scoring, arguments);
  add_json(scoring, arguments);

  CLI::App& predicting = add("predict", predict, "Print a prediction for each row, as CSV");
  add_saved_model(predicting, arguments);
  predicting
      .add_option("--interval", arguments.interval,
                  "Add bounds that hold this share of the targets")
      ->check(share())
      ->type_name("LEVEL");
  predicting.add_flag("--explain", arguments.explains, "Add what each column contributes");
  add_list(predicting, "--id", arguments.ids, "Columns to copy after the predictions")
      ->type_name("A,B");
  predicting
      .add_option("--output", arguments.output, "Write them to a file: Parquet if NAME.parquet")
      ->check(filled())
      ->type_name("FILE");
  predicting.add_flag("--exact", arguments.is_exact,
                      "Print ids and classes as they are, even what a spreadsheet would run");

  CLI::App& exporting = add("export", export_model, "Write a saved model for other tools");
  add_model_dir(exporting, arguments);
  exporting
      .add_option("--onnx", arguments.onnx, "With its preprocessing, and an input for each column")
      ->required()
      ->check(filled())
      ->type_name("FILE");

  CLI::App& inspecting =
      add("inspect", inspect, "Show how a file is read, or describe a saved model");
  add_files(inspecting, arguments);
  add_column_flags(inspecting, arguments.csv);
  add_json(inspecting, arguments);

  add_json(add("devices", list_devices, "List the hardware that this build can use"), arguments);

  CLI::App& launching = *app.add_subcommand("launch", "Start the processes of a job on this node");
  launching.group("Commands")->callback([&flags, &launching] {
    if (flags.launch.command.empty() || launching.count("COMMAND") > 0) {
      throw UsageError("give the command after --, as in: launch --workers 2 -- COMMAND...");
    }
    flags.status = launch(flags.launch);
  });
  add_launch(launching, flags.launch);
}

int run(int argc, char** argv) {
  CLI::App app("Trains neural networks on tables.", "tensorlite");
  app.footer(main_footer)->require_subcommand(0, 1);
  app.set_version_flag("--version", "tensorlite " TENSORLITE_VERSION);
  app.get_formatter()->column_width(36);
  Flags flags;
  add_commands(app, flags);
  if (argc > 1 && argv[1][0] != '-' &&
      app.get_subcommands([&](CLI::App* command) { return command->check_name(argv[1]); })
          .empty()) {
    std::cerr << "error: there is no command '" << argv[1] << "'.\n\n" << app.help();
    return bad_usage;
  }
  try {
    const std::string_view command = argc > 1 ? argv[1] : "";
    if (command == "train") {
      flags.strategy.take_job(argc, argv);
    } else if (command == "compare") {
      flags.words.assign(argv + 1, argv + argc);
      flags.compared.take_job(argc, argv);
    } else if (command == "launch") {
      char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
      flags.launch.command.assign(std::min(dashes + 1, argv + argc), argv + argc);
      argc = static_cast<int>(dashes - argv);
    }
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_usage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return bad_usage;
  }
  require_written();
  return flags.status;
}

int report(const char* message, int status) {
  std::cerr << "error: " << message << '\n';
  return status;
}

}  // namespace
}  // namespace tensorlite::cli

int main(int argc, char** argv) {
  namespace cli = tensorlite::cli;
  cli::reserve_standard_streams();
  std::ios::sync_with_stdio(false);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails with a message.
  try {
    return cli::run(argc, argv);
  } catch (const cli::UsageError& error) {
    return cli::report(error.what(), cli::bad_usage);
  } catch (const std::bad_alloc&) {
    return cli::report("out of memory. Use fewer rows, a smaller batch or smaller layers.",
                       cli::failed_run);
  } catch (const std::exception& error) {
    return cli::report(error.what(), cli::failed_run);
  }
}
