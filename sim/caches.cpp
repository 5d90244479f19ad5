#include "sim/caches.h"

#include <algorithm>

#include "cache/walk.h"
#include "sim/violation.h"
#include "volume/inode_number.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

std::vector<Portion> portions_in(const View& tree) {
  std::vector<Portion> portions;
  Walk walk;
  walk.add_link(kRoot);
  while (!walk.is_done())
    walk.step(tree, [&](const Portion& portion) { portions.push_back(portion); });
  return portions;
}

}  // namespace

bool Caches::may_be_elsewhere(const ChunkId& chunk, const Host& cache) {
  return std::ranges::any_of(cluster_.hosts(), [&](Host& host) {
    if (&host == &cache || (!host.is_member() && !host.is_shut_down())) return false;
    return host.is_up() ? host.node().chunks().holds(chunk) : host.disk().has_chunk(chunk);
  });
}

void Caches::check_custody(Host& cache) {
  const std::set<ChunkId> before = std::exchange(held_[cache.index()], {});
  for (const Portion& portion : portions_in(cache.inspect().tree())) {
    const ChunkId& chunk = portion.chunk;
    if (cache.node().chunks().holds(chunk)) {
      held_[cache.index()].insert(chunk);
      continue;
    }
    if (before.contains(chunk)) witness_.coverage.add(Event::eviction);
    if (!may_be_elsewhere(chunk, cache)) {
      throw Violation("custody", "{} shows chunk {}, which no one holds", cache.name(),
                      hex(view(chunk)));
    }
  }
}

void Caches::judge(Host& cache) {
  const auto status = [&] { return cache.inspect().status().cache.value(); };
  witness_.coverage.add(Event::cache_hit, status().hits);
  witness_.coverage.add(Event::cache_miss, status().misses);
  // A survey may be resting.
  cluster_.run_for(500ms);
  cluster_.run_until(cache.name() + " holds what is pinned, and no more than its size", [&] {
    const CacheStatus now = status();
    const bool fits = now.pinned_bytes <= now.pin_limit_bytes / 2;
    return !fits || (now.pinned_here_bytes == now.pinned_bytes && now.used_bytes <= now.size_bytes);
  });
  if (status().pinned_bytes > status().pin_limit_bytes / 2) return;

  std::set<std::uint64_t> lacking;
  for (const Portion& portion : portions_in(cache.inspect().tree())) {
    if (!cache.node().chunks().holds(portion.chunk)) lacking.insert(inode_number(portion.inode));
  }
  const std::vector<Bytes> pins = cache.inspect().pinned_paths();
  cache.set_read_patience(10s);
  const Listing listing = cache.kernel().list_tree().value();
  cache.set_read_patience({});
  for (const auto& [path, entry] : listing) {
    const auto covers = [&file = path](const Bytes& pin) {
      return pin.empty() || (file + '/').starts_with(pin + '/');
    };
    if (lacking.contains(entry.stat.number) && std::ranges::any_of(pins, covers)) {
      throw Violation("pin", "{} lacks bytes of {}, which is pinned", cache.name(), word(path));
    }
  }
}

void Caches::change_pins(Host& cache) {
  if (random_.one_in(3)) PATCHFS_ASSERT(Pinner::unpin(cache.node(), "").has_value());
  const std::vector<Listed> names = cache.kernel().list("").value();
  const Bytes path = names.empty() || random_.one_in(4) ? Bytes() : Bytes(random_.pick(names).name);
  const Result<void> pinned =
      cache.pin(path, random_.one_in(4) ? Pinner::Term::once : Pinner::Term::for_good);
  witness_.trace.add("{} pins {}: {}", cache.name(), word(path),
                     pinned ? "ok" : pinned.error().what);
  if (pinned) witness_.coverage.add(Event::pin);
}

}  // namespace patchfs::sim
