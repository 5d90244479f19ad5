#include "sim/commands.h"

#include <csignal>
#include <cstdio>

#include "core/units.h"
#include "sim/play.h"
#include "sim/run.h"
#include "sim/scale.h"

namespace patchfs::sim {
namespace {

constexpr std::errc kFailure = std::errc::state_not_recoverable;

// Not safe in a signal handler, but the process is lost already.
void report_and_die(int signal) {
  std::signal(signal, SIG_DFL);
  std::fflush(stdout);
  const char* const cause = signal == SIGABRT ? "assertion: see above" : "crash: a bad access";
  std::fputs(describe_current_run(cause).value_or("").c_str(), stderr);
  std::raise(signal);
}

std::string count_of(std::uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", format_count(count), thing, count == 1 ? "" : "s");
}

}  // namespace

Result<void> run_batch(const Batch& batch) {
  std::signal(SIGABRT, report_and_die);
  std::signal(SIGSEGV, report_and_die);
  Report total;
  std::uint64_t failures = 0;
  for (std::uint64_t done = 0; done < batch.runs; ++done) {
    const Report report = run(batch.first_seed + done, batch.trace ? stdout : nullptr);
    total.operations += report.operations;
    total.patches += report.patches;
    total.digest += report.digest;
    total.coverage.add(report.coverage);
    if (!report.failure) continue;
    fmt::print("{}\n", *report.failure);
    std::fflush(stdout);
    ++failures;
    if (!batch.keep_going) return fail(kFailure, "seed {} fails", batch.first_seed + done);
  }
  fmt::print("{}{}, {}, {} patches, digest {:016x}\n", total.coverage.table(),
             count_of(batch.runs, "run"), count_of(total.operations, "operation"),
             format_count(total.patches), total.digest);
  if (failures != 0) return fail(kFailure, "{} failed", count_of(failures, "run"));
  if (const auto missed = total.coverage.never_seen();
      batch.runs >= kLongBatch && !missed.empty()) {
    return fail(kFailure, "this never occurred: {}\nThe batch proves nothing about it.", missed[0]);
  }
  return {};
}

Result<void> run_scales(const std::vector<std::size_t>& nodes) {
  constexpr std::string_view kLine = "{:>5} {:>5} {:>10} {:>10} {:>12} {:>11} {:>11} {:>9}\n";
  const auto seconds = [](Duration span) {
    return fmt::format("{:.1f} s", std::chrono::duration<double>(span).count());
  };
  fmt::print(kLine, "nodes", "sites", "most dials", "most peers", "bytes a node", "idle, a sec",
             "to converge", "to retire");
  for (const std::size_t count : nodes) {
    const Scale scale = run_scale(count, 1);
    fmt::print(kLine, count, scale.sites, scale.most_dials, scale.most_peers,
               format_count(scale.work_bytes), format_count(scale.idle_bytes),
               seconds(scale.converged), seconds(scale.retired));
    std::fflush(stdout);
  }
  return {};
}

Result<void> run_scenario(const std::string& path) {
  const Result<Scenario> scenario = load_scenario(path);
  PATCHFS_TRY(scenario);
  const Result<Played> played = play(*scenario);
  if (!played) return fail(kFailure, "{}: {}", word(path), played.error().what);
  for (const Outcome& outcome : played->outcomes) {
    if (!scenario->expected) {
      if (played->outcomes.size() > 1) fmt::print("# When {}:\n", outcome.order);
      fmt::print("{}", outcome.tree.empty() ? "# The volume is empty.\n" : outcome.tree);
    } else if (const std::string wrong = differences(*scenario->expected, outcome.tree);
               !wrong.empty()) {
      fmt::print("{}", wrong);
      return fail(kFailure, "{}: the outcome is not as expected when {}", word(path),
                  outcome.order);
    }
  }
  if (scenario->expected) {
    fmt::print("{}: as expected in {}\n", word(path), count_of(played->orders, "order"));
  }
  return {};
}

}  // namespace patchfs::sim
