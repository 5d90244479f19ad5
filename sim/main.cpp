// patchfs-sim: the command line. The work of each subcommand is done elsewhere.
#include <CLI/CLI.hpp>

#include <charconv>
#include <cstdio>
#include <exception>
#include <string>

#include "core/address.h"
#include "core/result.h"
#include "core/units.h"
#include "sim/commands.h"
#include "sim/link/command.h"

namespace patchfs {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int complain(int exit_code, std::string_view what) {
  fmt::print(stderr, "patchfs-sim: {}\n", what);
  return exit_code;
}

// An option whose text `parse` turns into `value`.
template <class T>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, T& value,
                        Result<T> (*parse)(std::string_view), const std::string& help) {
  const auto store = [name, &value, parse](const std::string& text) {
    Result<T> parsed = parse(text);
    if (!parsed) throw CLI::ValidationError(name, parsed.error().what);
    value = *std::move(parsed);
  };
  return command.add_option_function<std::string>(name, store, help);
}

int exit_code_of(const Result<void>& result) {
  std::fflush(stdout);
  return result ? kDone : complain(kFailed, result.error().what);
}

// CLI11 would take 010 for eight, and clamp what is too large.
Result<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc{} && end == text.end()) return number;
  return fail(std::errc::invalid_argument, "`{}` is not a whole number from 0 to {}",
              printable(text), UINT64_MAX);
}

struct RunCommand {
  sim::Batch batch;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command =
        app.add_subcommand("run", "Check the guarantees under random work and faults");
    add_parsed(*command, "--seed", batch.first_seed, parse_number, "The seed of the first run")
        ->type_name("N")
        ->required();
    add_parsed(*command, "--runs", batch.runs, parse_number,
               "How many seeds to run, counting up (default: 1)")
        ->type_name("K");
    command->add_flag("--trace", batch.trace, "Print every call, fault and patch");
    command->add_flag("--keep-going", batch.keep_going, "Go on after a seed fails");
    return command;
  }

  [[nodiscard]] int run() const {
    if (batch.runs == 0) return complain(kWrongUsage, "--runs is 0\nAsk for one run or more.");
    return exit_code_of(sim::run_batch(batch));
  }
};

struct ScenarioCommand {
  std::string path;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command =
        app.add_subcommand("scenario", "Show what a partition does to some work, in every order");
    command->add_option("FILE", path, "The scenario")->required();
    command->footer(
        "A scenario looks like this (docs/simulator.md has the rest):\n"
        "  sites oslo lima\n"
        "  oslo write plan.txt \"draft\"\n"
        "  partition oslo | lima\n"
        "  oslo write plan.txt \"ship in May\"\n"
        "  lima rm plan.txt\n"
        "  heal");
    return command;
  }
};

struct ScaleCommand {
  std::vector<std::size_t> nodes;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand("scale", "Measure large volumes through a partition");
    command->add_option("NODES", nodes, "How many nodes each has")
        ->required()
        ->check(CLI::Range(2, 1000));
    return command;
  }
};

struct LinkCommand {
  Address listen;
  Address target;
  Shape shape;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand("link", "Relay TCP over a slow link that can be cut");
    add_parsed(*command, "--listen", listen, parse_address, "Where to accept connections")
        ->type_name("HOST:PORT")
        ->required();
    add_parsed(*command, "--to", target, parse_address, "Where to relay them")
        ->type_name("HOST:PORT")
        ->required();
    add_parsed(*command, "--delay", shape.delay, parse_duration,
               "Delay each way, such as 40ms (default: none)")
        ->type_name("DURATION");
    add_parsed(*command, "--rate", shape.bytes_per_second, parse_rate,
               "Rate each way, such as 100mbit (default: no limit)")
        ->type_name("RATE");
    command->footer(
        "SIGUSR1 cuts the link, SIGUSR2 heals it, SIGHUP only reports, and SIGTERM ends it.\n"
        "Each prints the bytes relayed so far: forward (towards --to) and backward.");
    return command;
  }

  [[nodiscard]] int run() const {
    if (listen == target) {
      return complain(kWrongUsage, "--listen and --to are the same\nGive the link its own port.");
    }
    if (shape.delay > std::chrono::hours(1)) {
      return complain(kWrongUsage, "--delay is over an hour\nFor an outage, cut the link.");
    }
    return exit_code_of(run_link(listen, target, shape));
  }
};

int run(int argc, char** argv) {
  CLI::App app("Simulates sites and the links between them.", "patchfs-sim");
  app.require_subcommand(0, 1);
  RunCommand random;
  ScenarioCommand scenario;
  ScaleCommand scale;
  LinkCommand link;
  const CLI::App* const run_command = random.add_to(app);
  const CLI::App* const scenario_command = scenario.add_to(app);
  const CLI::App* const scale_command = scale.add_to(app);
  const CLI::App* const link_command = link.add_to(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return complain(kWrongUsage, fmt::format("{}\nRun with --help for the usage.", error.what()));
  }

  if (run_command->parsed()) return random.run();
  if (scenario_command->parsed()) return exit_code_of(sim::run_scenario(scenario.path));
  if (scale_command->parsed()) return exit_code_of(sim::run_scales(scale.nodes));
  if (link_command->parsed()) return link.run();
  fmt::print(stderr, "{}", app.help());
  return kWrongUsage;
}

}  // namespace
}  // namespace patchfs

int main(int argc, char** argv) {
  try {
    return patchfs::run(argc, argv);
  } catch (const std::exception& error) {
    return patchfs::complain(patchfs::kFailed, error.what());
  }
}
