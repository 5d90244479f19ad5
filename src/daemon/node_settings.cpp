#include "daemon/node_settings.h"

#include <absl/strings/ascii.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <regex>

#include "bucket/s3.h"
#include "cache/budget.h"
#include "core/address.h"
#include "core/units.h"
#include "mount/id_map.h"

namespace patchfs {
namespace {

constexpr std::uint64_t kMinBandwidth = 8000;  // Less would leave little beside the heartbeats.
constexpr std::uint64_t kMaxBandwidth = std::uint64_t{1} << 40;

Result<std::string> read_address(std::string_view value) {
  return parse_address(value).map(&Address::text);
}

Result<std::string> read_cache_size(std::string_view value) {
  return parse_cache_size(value).map(exact_size);
}

Result<std::string> read_limit(std::string_view value) {
  return parse_size(value).map(
      [](std::uint64_t bytes) { return bytes == 0 ? "" : exact_size(bytes); });
}

Result<std::string> read_bandwidth(std::string_view value) {
  const Result<std::uint64_t> rate = parse_rate(value);
  PATCHFS_TRY(rate);
  if (*rate == 0) return "";
  if (*rate < kMinBandwidth || *rate > kMaxBandwidth) {
    return fail(std::errc::invalid_argument,
                "{} is out of range\nGive from {} to {}, or 0 for no limit.", format_rate(*rate),
                format_rate(kMinBandwidth), format_rate(kMaxBandwidth));
  }
  return exact_rate(*rate);
}

Result<std::string> read_bucket(std::string_view value) {
  return Bucket::parse(value).map(&Bucket::text);
}

Result<std::string> read_ids(std::string_view value) {
  return IdMap::parse(value).map(&IdMap::text);
}

Result<std::string> read_switch(std::string_view value) {
  const std::string word = absl::AsciiStrToLower(std::string(value));
  if (word == "on" || word == "true" || word == "yes" || word == "1") return "on";
  if (word == "false" || word == "no" || word == "0") return "";
  return fail(std::errc::invalid_argument, "\"{}\" is neither on nor off\nGive one of those.",
              printable(value));
}

Result<std::string> text_of(const toml::node& node, const NodeSetting& setting) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_boolean()) return node.as_boolean()->get() ? "on" : "off";
  if (node.is_integer() && setting.read != read_address)
    return std::to_string(node.as_integer()->get());
  return fail(std::errc::invalid_argument,
              "{0} is not text\nWrite it in quotes, as in {0} = \"{1}\".", setting.key,
              setting.example);
}

Result<NodeSettings> read_table(const toml::table& table) {
  NodeSettings settings;
  for (const auto& [key, node] : table) {
    const auto line = key.source().begin.line;
    const NodeSetting* setting = find_node_setting(key.str());
    if (setting == nullptr) {
      std::string keys;
      for (const NodeSetting& each : node_settings())
        keys += fmt::format("{}{}", keys.empty() ? "" : ", ", each.key);
      return fail(std::errc::invalid_argument,
                  "line {}: there is no setting \"{}\" of a node\nThis file takes {}.", line,
                  printable(key.str()), keys);
    }
    const Result<std::string> value =
        text_of(node, *setting).and_then([&](const std::string& text) {
          return setting->normalise(text);
        });
    if (!value) return fail(value.error().code, "line {}: {}", line, value.error().what);
    settings.*setting->value = *value;
  }
  PATCHFS_TRY(check(settings, ""));
  return settings;
}

}  // namespace

const std::vector<NodeSetting>& node_settings() {
  static const std::vector<NodeSetting> kAll{
      {"listen", &NodeSettings::listen,
       "Where this node accepts its peers, as HOST:PORT. Without it, the node only dials out.",
       "0.0.0.0:7000", read_address},
      {"advertise", &NodeSettings::advertise,
       "What its peers dial, if that differs: behind NAT, or when it listens on 0.0.0.0.",
       "oslo.example.com:7000", read_address},
      {"bandwidth", &NodeSettings::bandwidth,
       "The most that it sends to other sites, and the most that it takes from them.", "100 Mbit/s",
       read_bandwidth},
      {"max-stored", &NodeSettings::max_stored,
       "The most file data that it stores. Past that it acts as if its disk were full.", "500G",
       read_limit},
      {"cache-size", &NodeSettings::cache_size,
       "How much file data stays on its disk, if it is a cache or has an object store.", "10G",
       read_cache_size},
      {"object-store", &NodeSettings::object_store,
       "The S3 bucket that holds this server's file data. `sitectl set` tests it first.",
       "https://s3.example.com/bucket/prefix", read_bucket},
      {"metrics", &NodeSettings::metrics,
       "Where Prometheus can fetch /metrics, as HOST:PORT. Anyone who connects may.",
       "127.0.0.1:9400", read_address},
      {"uid-map", &NodeSettings::uid_map,
       "How the volume's uids read here, as ranges of VOLUME:LOCAL:COUNT. Others read as nobody.",
       "0:100000:65536", read_ids},
      {"gid-map", &NodeSettings::gid_map, "The same for gids.", "0:100000:65536", read_ids},
      {"root-squash", &NodeSettings::root_squash,
       "Whether this machine's root acts as nobody in the mount.", "on", read_switch},
  };
  return kAll;
}

const NodeSetting* find_node_setting(std::string_view key) {
  const auto found = std::ranges::find(node_settings(), key, &NodeSetting::key);
  return found == node_settings().end() ? nullptr : &*found;
}

Result<std::string> NodeSetting::normalise(std::string_view typed) const {
  const std::string_view text = trimmed(typed);
  if (means_none(text)) return "";
  return read(text).map_error([&](const Error& error) {
    return Error{error.code, fmt::format("{}: {}", key, error.what)};
  });
}

Result<std::uint64_t> parse_cache_size(std::string_view text) {
  Result<std::uint64_t> bytes = parse_size(text);
  if (!bytes || *bytes >= kMinCacheBytes) return bytes;
  return fail(std::errc::invalid_argument, "{} is too small for a cache\nGive {} or more.",
              format_size(*bytes), format_size(kMinCacheBytes));
}

Result<void> check(const NodeSettings& settings, std::string_view prefix) {
  for (const NodeSetting& setting : node_settings()) {
    const std::string& value = settings.*setting.value;
    if (const Result<std::string> valid = value.empty() ? "" : setting.read(value); !valid)
      return fail(valid.error().code, "{}{}: {}", prefix, setting.key, valid.error().what);
  }
  if (settings.address().empty()) return {};
  if (settings.listen.empty()) {
    return fail(std::errc::invalid_argument,
                "{0}advertise is given without {0}listen, so no peer could connect\n"
                "Give both, or neither for a node that only dials out.",
                prefix);
  }
  if (parse_address(settings.address())->is_wildcard()) {
    return fail(std::errc::invalid_argument,
                "peers cannot dial {}, which stands for all of this machine's addresses\n"
                "Set {}advertise to the HOST:PORT at which they reach this node.",
                settings.address(), prefix);
  }
  return {};
}

std::string to_toml(const NodeSettings& settings) {
  std::string text =
      "# The settings of this PatchFS node. `sitectl set` changes one here, and at once.\n"
      "# What you edit by hand acts when patchfsd next starts.\n";
  for (const NodeSetting& field : node_settings()) {
    const std::string_view value = settings.*field.value;
    text += fmt::format("\n# {}\n{}{} = \"{}\"\n", field.comment, value.empty() ? "# " : "",
                        field.key, value.empty() ? field.example : value);
  }
  return text;
}

Result<std::string> with_setting(std::string_view toml, const NodeSetting& setting,
                                 std::string_view value) {
  const std::string before(toml);
  const std::regex in_force(
      fmt::format(R"(^((\xEF\xBB\xBF)?[ \t]*["']?{}["']?[ \t]*=[ \t]*)("[^"]*"|'[^']*'|\w+))",
                  setting.key),
      std::regex::multiline);
  const std::string line = fmt::format("{} = \"{}\"", setting.key, value);
  const std::string example = fmt::format("\n# {} = \"{}\"", setting.key, setting.example);
  std::string text = before;
  if (std::regex_search(before, in_force)) {
    text = std::regex_replace(before, in_force, fmt::format("$1\"{}\"", value));
  } else if (const std::size_t at = before.find(example); at != std::string::npos) {
    text.replace(at + 1, example.size() - 1, line);
  } else {
    text += fmt::format("{0}{1}{0}", before.find('\r') == std::string::npos ? "\n" : "\r\n", line);
  }
  return parse_node_settings(text).map([&](const NodeSettings& /*valid*/) { return text; });
}

Result<NodeSettings> parse_node_settings(std::string_view toml) {
  try {
    return read_table(toml::parse(toml));
  } catch (const toml::parse_error& error) {
    return fail(std::errc::invalid_argument,
                "line {}: {}\nWrite each setting as KEY = \"VALUE\", and save the file as UTF-8.",
                error.source().begin.line, printable(error.description()));
  }
}

}  // namespace patchfs
