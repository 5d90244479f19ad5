// The part of Runtime that puts a node's settings in force.
#include "core/units.h"
#include "daemon/runtime.h"

namespace patchfs {

// What can fail comes first, and changes nothing if it does.
Result<void> Runtime::apply(const NodeSettings& settings) {
  const bool is_start = transport_ == nullptr;
  const std::uint64_t cache_bytes = parse_size(settings.cache_size).value_or(kDefaultCacheBytes);
  if (is_start || settings.listen != settings_.listen) PATCHFS_TRY(listen(settings.listen));
  if (settings.metrics != settings_.metrics) PATCHFS_TRY(serve_metrics(settings.metrics));
  if (node().self().cache && !is_start && settings.cache_size != settings_.cache_size)
    PATCHFS_TRY(node().resize_cache(cache_bytes));
  if (!settings.object_store.empty()) PATCHFS_TRY(node().check_server("have an object store"));
  PATCHFS_TRY(stored_->segments().configure(settings.object_store, cache_bytes));

  node().set_limits(parse_rate(settings.bandwidth).value_or(0),
                    parse_size(settings.max_stored).value_or(0));
  ids_ = {IdMap::parse(settings.uid_map).value(), IdMap::parse(settings.gid_map).value(),
          !settings.root_squash.empty()};
  if (!is_start) node().advertise(settings.address());
  settings_ = settings;
  wake_ = Instant::min();
  return {};
}

Result<void> Runtime::listen(const std::string& address) {
  auto transport = Transport::open(stored_->identity().transport(), address);
  PATCHFS_TRY(transport);
  PATCHFS_TRY(poller_.add((*transport)->fd()));
  if (transport_) poller_.remove(transport_->fd());
  transport_ = *std::move(transport);
  transport_->set_contacts(contacts_);
  transport_wake_ = transport_->wake();
  return {};
}

Result<void> Runtime::serve_metrics(const std::string& address) {
  Result<std::unique_ptr<Metrics>> metrics = nullptr;
  if (!address.empty()) metrics = Metrics::open(address);
  PATCHFS_TRY(metrics);
  metrics_ = *std::move(metrics);
  time_calls();
  return {};
}

void Runtime::time_calls() {
  if (mount_ && metrics_)
    mount_->time_calls(std::bind_front(&Metrics::observe_call, metrics_.get()));
  if (mount_ && !metrics_) mount_->time_calls({});
}

}  // namespace patchfs
