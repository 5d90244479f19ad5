#include "daemon/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <mutex>

#include "core/address.h"
#include "core/units.h"
#include "daemon/descriptions.h"

namespace patchfs {
namespace {

using Json = nlohmann::json;
using Families = std::vector<prometheus::MetricFamily>;

// One that ends in _total is a counter. It is left out while its field is null.
struct Figure {
  std::string_view name;
  const char*
      object;  // In the status, with the usage added. Of a list, there is one for each peer.
  const char* field;
  const char* help;
};

constexpr auto kFigures = std::to_array<Figure>({
    {"queue_patches", "", "queue_patches", "Patches that have not retired."},
    {"queue_bytes", "", "queue_bytes", "Their size, with their file data."},
    {"frontier_age_seconds", "", "frontier_age_seconds", "The age of the oldest of them."},
    {"retired_patches_total", "", "retired_patches", "Patches that have retired."},
    {"conflicts", "", "conflicts", "Conflict copies."},
    {"files", "/usage", "files", "Files in the volume."},
    {"logical_bytes", "", "logical_bytes", "The bytes in those files."},
    {"quota_bytes", "", "quota_bytes", "The volume's quota."},
    {"stored_bytes", "", "stored_bytes", "File data that this node stores."},
    {"free_bytes", "", "free_bytes", "Room for new data."},
    {"cramped", "", "cramped", "1 while the disk runs short, and history yields."},
    {"missing_chunks", "", "missing_chunks", "Chunks that this node has yet to fetch."},
    {"commits_failing", "", "commit_error", "1 while changes do not reach the disk."},
    {"outcast", "", "outcast", "1 if this node is no longer a member."},
    {"cache_hits_total", "/cache", "hits", "Reads that found their bytes in the cache."},
    {"cache_misses_total", "/cache", "misses", "Reads that had to wait for them."},
    {"cache_used_bytes", "/cache", "used_bytes", "File data in the cache."},
    {"cache_unsent_bytes", "/cache", "unsent_bytes", "What of that is not yet safe on servers."},
    {"object_store_failing", "/object_store", "problem", "1 while the object store fails."},
    {"object_store_unsent_bytes", "/object_store", "unsent_bytes",
     "File data that it has yet to get."},
    {"peer_connected", "/peers", "connected", "1 while the peer is connected."},
    {"peer_lag_patches", "/peers", "behind_patches",
     "Patches that are shown here, and not yet there."},
    {"peer_silence_seconds", "/peers", "heard_seconds_ago", "Since the peer was last heard."},
    {"peer_holds_queue", "/peers", "holds_queue",
     "1 while the oldest patch cannot retire without it."},
    {"peer_refused", "/peers", "problem", "1 while what it sends is refused."},
    {"peer_received_bytes_total", "/usage/peers", "bytes_in", "Bytes from the peer."},
    {"peer_sent_bytes_total", "/usage/peers", "bytes_out", "Bytes to the peer."},
});

void add_sample(prometheus::MetricFamily& family, const Json& value,
                std::vector<prometheus::ClientMetric::Label> labels) {
  if (value.is_null()) return;
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  sample.gauge.value = sample.counter.value = value.is_number() ? value.get<double>()
                                              : value == true || (value.is_string() && value != "")
                                                  ? 1
                                                  : 0;
}

Families families_of(const Json& status) {
  Families families;
  for (const auto& [name, path, field, help] : kFigures) {
    const Json& object = status.at(Json::json_pointer(path));
    prometheus::MetricFamily family{
        fmt::format("patchfs_{}", name), help,
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge};
    if (object.is_object()) add_sample(family, object.at(field), {});
    for (const Json& peer : object.is_array() ? object : Json::array()) {
      // A rejoin gives a second node the same name.
      add_sample(family, peer.at(field),
                 {{"peer", printable(peer.at("name").get<std::string>())}, {"id", peer.at("id")}});
    }
    if (!family.metric.empty()) families.push_back(std::move(family));
  }
  return families;
}

class Latest final : public prometheus::Collectable {
 public:
  void set(Families families) {
    const std::lock_guard lock(mutex_);
    families_ = std::move(families);
  }

  Families Collect() const override {
    const std::lock_guard lock(mutex_);
    return families_;
  }

 private:
  mutable std::mutex mutex_;
  Families families_;
};

}  // namespace

struct Metrics::Parts {
  explicit Parts(const std::string& address) : exposer(address, 1) {
    exposer.RegisterCollectable(latest);
    exposer.RegisterCollectable(registry);
  }

  std::shared_ptr<Latest> latest = std::make_shared<Latest>();
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Histogram>& calls =
      prometheus::BuildHistogram()
          .Name("patchfs_call_duration_seconds")
          .Help("How long the mount takes to answer the kernel.")
          .Register(*registry);
  std::map<std::string_view, prometheus::Histogram*> histograms;
  Instant next_update;
  prometheus::Exposer exposer;
};

Result<std::unique_ptr<Metrics>> Metrics::open(std::string_view address) {
  const Result<std::vector<Address>> numeric = parse_address(address).and_then(resolve);
  PATCHFS_TRY(numeric);
  try {
    return std::unique_ptr<Metrics>(new Metrics(std::make_unique<Parts>(numeric->front().text())));
  } catch (const std::runtime_error&) {
    return fail(
        std::errc::address_in_use,
        "metrics: cannot listen on {}\nChoose an address of this machine, and a port that is free.",
        address);
  }
}

Metrics::Metrics(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Metrics::~Metrics() = default;

void Metrics::update(const Requests::Context& context) {
  const Instant now = context.clock.now();
  if (now < parts_->next_update) return;
  parts_->next_update = now + std::chrono::milliseconds(900);
  Json status = describe_status(context);
  status["usage"] = describe_usage(context.node);
  parts_->latest->set(families_of(status));
}

void Metrics::observe_call(std::string_view call, Duration took) {
  prometheus::Histogram*& histogram = parts_->histograms[call];
  if (histogram == nullptr) {
    histogram = &parts_->calls.Add(
        {{"call", std::string(call)}},
        prometheus::Histogram::BucketBoundaries{1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10});
  }
  histogram->Observe(std::chrono::duration<double>(took).count());
}

}  // namespace patchfs
