#include "sim/play.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "sim/cluster.h"
#include "sim/history.h"
#include "sim/rows.h"
#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;
using Sites = std::vector<std::size_t>;

// Long enough for what a call sets off: commits, deliveries and the removal of twin copies.
constexpr Duration kPause = 600ms;

struct Order {
  Sites acting;   // After `either order`. Empty: as written.
  Sites heard;    // At a heal, whose patches come through first. Empty: all at once.
  bool singly{};  // Patches are shown one by one, and not a backlog at a time.
};

// `*` stands for any part of a name, but only up to `wild_bytes` from the pattern's start.
bool matches(std::string_view pattern, std::string_view text, std::size_t wild_bytes) {
  std::size_t at = 0;
  std::size_t read = 0;
  std::optional<std::pair<std::size_t, std::size_t>> retry;  // After the last `*`.
  while (read < text.size()) {
    if (at < std::min(wild_bytes, pattern.size()) && pattern[at] == '*') {
      retry.emplace(++at, read);
    } else if (at < pattern.size() && pattern[at] == text[read]) {
      ++at, ++read;
    } else if (retry && text[retry->second] != '/' && text[retry->second] != '"') {
      at = retry->first;
      read = ++retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

class Performance {
 public:
  Performance(const Scenario& scenario, Order order)
      : scenario_(scenario), order_(std::move(order)), history_(cluster_.hosts()) {}

  Result<std::string> run() {
    assemble();
    for (const Step* step : steps()) {
      if (const Result<void> done = step->site ? call(*step) : command(*step); !done) {
        const Error& error = done.error();
        return fail(error.code, "line {}: {}", step->line,
                    error.what.empty() ? std::make_error_code(error.code).message() : error.what);
      }
    }
    heal();
    for (const auto& [key, file] : descriptors_) host(key.first).kernel().close(file);
    cluster_.settle();
    return outcome();
  }

 private:
  Host& host(std::size_t site) { return cluster_.hosts()[site]; }

  void assemble() {
    cluster_.observe(&history_);
    Tuning tuning{.collect_delay = 100ms};
    tuning.sync.promise_delay = 50ms;
    if (order_.singly) tuning.queue.batch_bytes = tuning.queue.admit_patches = 1;
    for (const std::string& name : scenario_.sites) {
      Host& added = cluster_.add_blank({.name = name, .tuning = tuning});
      added.set_wall(time_, false);
      added.index() == 0 ? added.found() : cluster_.invite(host(0), added);
      cluster_.run_until("the newcomer is ready", [&] { return added.is_ready(); });
      sides_.front().push_back(&added);
    }
    host(0).node().set({.history_seconds = 0});
    cluster_.sync();
  }

  [[nodiscard]] std::vector<const Step*> steps() const {
    std::vector<const Step*> steps;
    steps.reserve(scenario_.steps.size());
    for (const Step& step : scenario_.steps) steps.push_back(&step);
    for (auto at = steps.begin(); at != steps.end(); ++at) {
      if ((*at)->verb != Verb::either_order) continue;
      const auto end =
          std::find_if(at + 1, steps.end(), [](const Step* one) { return !one->site; });
      std::ranges::stable_sort(at + 1, end, {}, [&](const Step* step) {
        return std::ranges::find(order_.acting, *step->site);
      });
    }
    return steps;
  }

  void set_time(std::int64_t seconds) {
    time_.seconds = std::max(time_.seconds, seconds);
    for (Host& each : cluster_.hosts()) each.set_wall(time_, false);
  }

  Result<void> command(const Step& step) {
    if (step.verb == Verb::at) set_time(static_cast<std::int64_t>(step.number));
    if (step.verb == Verb::heal) heal();
    if (step.verb == Verb::sync) sync();
    if (step.verb == Verb::partition) {
      sides_.clear();
      for (const Sites& side : step.sides) {
        sides_.emplace_back();
        for (const std::size_t site : side) sides_.back().push_back(&host(site));
      }
      cluster_.partition(sides_);
      sync();
    }
    return {};
  }

  void sync() {
    for (const std::vector<Host*>& side : sides_) cluster_.sync(side);
    cluster_.run_for(kPause);
    for (const Host& each : cluster_.hosts()) history_.check_fold(each);
  }

  // All reconnect at once, but each site's patches are held back until its turn.
  void heal() {
    if (sides_.size() == 1) return;
    for (const std::size_t site : order_.heard) {
      for (Host& to : cluster_.hosts()) cluster_.network().route(host(site), to).holds_bulk = true;
    }
    cluster_.heal();
    if (!order_.heard.empty()) cluster_.run_for(2 * SyncTuning{}.heartbeat);
    for (const std::size_t site : order_.heard) {
      for (Host& to : cluster_.hosts()) cluster_.network().release(host(site), to);
      cluster_.run_for(kPause);
      for (const Host& each : cluster_.hosts()) history_.check_fold(each);
    }
    sides_.assign(1, {});
    for (Host& each : cluster_.hosts()) sides_.front().push_back(&each);
    sync();
  }

  // A call takes one second. Those who can hear of it do, before the next.
  Result<void> call(const Step& step) {
    site_ = *step.site;
    PATCHFS_TRY(perform(step));
    for (const std::vector<Host*>& side : sides_) cluster_.sync(side);
    cluster_.run_for(kPause);
    set_time(time_.seconds + 1);
    return {};
  }

  Kernel& kernel() { return host(site_).kernel(); }

  Result<void> perform(const Step& step) {
    if (step.verb == Verb::restart) return restart();
    const Result<std::string> found = expand(step.words[0]);
    PATCHFS_TRY(found);
    const std::string& path = *found;
    const std::span<const std::string> rest = std::span(step.words).subspan(1);
    const auto number = static_cast<std::uint32_t>(step.number);
    switch (step.verb) {
      case Verb::save: {
        const std::string temporary = join_path(directory_of(path), ".saving");
        PATCHFS_TRY(edit(temporary, Verb::write, 0, rest));
        return kernel().rename(temporary, path);
      }
      case Verb::vim:
        PATCHFS_TRY(kernel().rename(path, path + '~'));
        PATCHFS_TRY(edit(path, Verb::write, 0, rest));
        return kernel().unlink(path + '~');
      case Verb::mkdir: return kernel().make_directory(path);
      case Verb::rm: return kernel().unlink(path);
      case Verb::rm_r: return kernel().remove_tree(path);
      case Verb::rmdir: return kernel().remove_directory(path);
      case Verb::mv:
      case Verb::exchange:
      case Verb::ln: return relink(step.verb, path, rest[0]);
      case Verb::symlink: return kernel().symlink(path, rest[0]);
      case Verb::chmod: return kernel().set_attributes(path, {.permissions = number});
      case Verb::chown: return kernel().set_attributes(path, {.uid = number});
      case Verb::xattr: return kernel().set_xattr(path, rest[0], rest[1]);
      case Verb::open: return open(path, rest[0]);
      case Verb::close: return close(path);
      default: return edit(path, step.verb, step.number, rest);
    }
  }

  Result<std::string> expand(const std::string& pattern) {
    if (pattern.find('*') == std::string::npos) return pattern;
    std::vector<std::string> found;
    const Result<Listing> listing = kernel().list_tree();
    PATCHFS_TRY(listing);
    for (const auto& [path, entry] : *listing) {
      if (matches(pattern, path, pattern.size())) found.push_back(path);
    }
    if (found.size() == 1) return found.front();
    return fail(std::errc::invalid_argument, "{} matches {} paths at {}, and must match one",
                word(pattern), found.size(), host(site_).name());
  }

  Result<void> relink(Verb verb, Path from, const std::string& pattern) {
    const Result<std::string> to = expand(pattern);
    PATCHFS_TRY(to);
    if (verb == Verb::ln) return kernel().link(from, *to);
    return kernel().rename(from, *to,
                           verb == Verb::mv ? RenameMode::replace : RenameMode::exchange);
  }

  Result<FileId> descriptor(const std::string& name) {
    const auto found = descriptors_.find({site_, name});
    if (found != descriptors_.end()) return found->second;
    return fail(std::errc::bad_file_descriptor, "{} is not open at {}", word(name),
                host(site_).name());
  }

  Result<void> open(Path path, const std::string& name) {
    if (descriptor(name)) return fail(std::errc::file_exists, "{} is already open", word(name));
    return kernel().open_or_create(path).map(
        [&](FileId file) { descriptors_[{site_, name}] = file; });
  }

  Result<void> close(const std::string& name) {
    return descriptor(name).map([&](FileId file) {
      kernel().close(file);
      descriptors_.erase({site_, name});
    });
  }

  Result<void> edit(const std::string& path, Verb verb, std::uint64_t offset,
                    std::span<const std::string> texts) {
    const bool is_descriptor = path.starts_with('@');
    const Result<FileId> file = is_descriptor ? descriptor(path) : kernel().open_or_create(path);
    PATCHFS_TRY(file);
    if (verb == Verb::truncate || (verb == Verb::write && kernel().stat(*file)->size != 0)) {
      PATCHFS_TRY(kernel().truncate(*file, offset));
    }
    for (const std::string& text : texts) {
      if (text.empty()) continue;
      PATCHFS_TRY(verb == Verb::append ? kernel().append(*file, text)
                                       : kernel().write(*file, offset, text));
      offset += text.size();
      host(site_).node().flush();  // So that each text is a patch of its own.
    }
    if (!is_descriptor) kernel().close(*file);
    return {};
  }

  Result<void> restart() {
    Host& restarting = host(site_);
    PATCHFS_TRY(restarting.fsync());
    restarting.crash(Crash::power_loss);
    std::erase_if(descriptors_, [&](const auto& open) { return open.first.first == site_; });
    restarting.restart();
    return {};
  }

  Result<std::string> outcome() {
    history_.checkpoint();
    check_nothing_dead(history_.folded());
    const Result<Listing> first = host(0).kernel().list_tree();
    if (!first) throw Violation("tree", "{} cannot be read", word(first.error().what));
    for (Host& each : cluster_.hosts()) {
      history_.check_fold(each);
      if (each.kernel().list_tree().value_or(Listing{}) != *first) {
        throw Violation("convergence", "{} and {} show different trees", host(0).name(),
                        each.name());
      }
    }
    return describe(*first);
  }

  const Scenario& scenario_;
  Order order_;
  Cluster cluster_{0};
  History history_;
  std::vector<std::vector<Host*>> sides_{1};
  std::map<std::pair<std::size_t, std::string>, FileId> descriptors_;
  Time time_ = kScenarioStart;
  std::size_t site_ = 0;  // That makes the current call.
};

std::vector<Sites> permutations(std::size_t count) {
  std::vector<Sites> all;
  Sites sites(count);
  std::iota(sites.begin(), sites.end(), 0);
  do {
    all.push_back(sites);
  } while (std::ranges::next_permutation(sites).found);
  return all;
}

std::vector<Order> orders_of(const Scenario& scenario) {
  const auto has = [&](Verb verb) {
    return std::ranges::count(scenario.steps, verb, &Step::verb) != 0;
  };
  const std::vector<Sites> all = permutations(scenario.sites.size());
  std::vector<Sites> heard(1);
  if (has(Verb::partition)) heard.insert(heard.end(), all.begin(), all.end());
  std::vector<Order> orders;
  for (const Sites& acting : has(Verb::either_order) ? all : std::vector<Sites>(1)) {
    for (const Sites& first : heard) {
      for (const bool singly : {false, true}) orders.push_back({acting, first, singly});
    }
  }
  return orders;
}

std::string describe(const Scenario& scenario, const Order& order) {
  const auto names = [&](const Sites& sites) {
    std::string text;
    for (const std::size_t site : sites) {
      text += (text.empty() ? "" : ", then ") + scenario.sites[site];
    }
    return text;
  };
  return fmt::format(
      "{}patches arrive {} from {}",
      order.acting.empty() ? "" : "the acting order is " + names(order.acting) + "; ",
      order.singly ? "one by one" : "in bulk",
      order.heard.empty() ? "all at once" : names(order.heard));
}

}  // namespace

Result<Played> play(const Scenario& scenario) {
  Played played;
  for (const Order& order : orders_of(scenario)) {
    try {
      const Result<std::string> tree = Performance(scenario, order).run();
      PATCHFS_TRY(tree);
      ++played.orders;
      if (std::ranges::count(played.outcomes, *tree, &Outcome::tree) == 0) {
        played.outcomes.push_back({*tree, describe(scenario, order)});
      }
    } catch (const Violation& violation) {
      return fail(std::errc::state_not_recoverable, "this is a bug in PatchFS, when {}\n{}",
                  describe(scenario, order), violation.what());
    }
  }
  return played;
}

std::string differences(const std::vector<std::string>& expected, std::string_view tree) {
  std::vector<std::string_view> lines;
  for (; !tree.empty(); tree.remove_prefix(lines.back().size() + 1)) {
    lines.push_back(tree.substr(0, tree.find('\n')));
  }
  // Exact lines first, so that a pattern does not take what only they can match.
  std::vector<std::string> patterns = expected;
  std::erase_if(patterns, [&](const std::string& line) { return std::erase(lines, line) != 0; });
  std::string text;
  for (const std::string& pattern : patterns) {
    const std::size_t path_bytes = pattern.find(pattern.starts_with('"') ? '"' : ' ', 1);
    const auto line = std::ranges::find_if(
        lines, [&](std::string_view one) { return matches(pattern, one, path_bytes); });
    if (line == lines.end()) {
      text += fmt::format("missing:    {}\n", pattern);
    } else {
      lines.erase(line);
    }
  }
  for (const std::string_view line : lines) text += fmt::format("unexpected: {}\n", line);
  return text;
}

}  // namespace patchfs::sim
