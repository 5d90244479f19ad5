#include "daemon/node_settings.h"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <regex>

#include "cache/budget.h"
#include "core/address.h"
#include "core/units.h"

namespace patchfs {
namespace {

struct Field {
  std::string_view key;
  std::string NodeSettings::* value;
  std::string_view comment;
  std::string_view example;
  Result<void> (*check)(std::string_view value);
};

Result<void> check_address(std::string_view value) {
  return parse_address(value).map([](const Address& /*address*/) {});
}

Result<void> check_size(std::string_view value) {
  return parse_cache_size(value).map([](std::uint64_t /*bytes*/) {});
}

constexpr std::array kFields{
    Field{"listen", &NodeSettings::listen,
          "Where this node accepts its peers, as HOST:PORT. Without it, the node only dials out.",
          "0.0.0.0:7000", check_address},
    Field{"advertise", &NodeSettings::advertise,
          "What its peers dial, if that differs: behind NAT, or when it listens on 0.0.0.0.",
          "oslo.example.com:7000", check_address},
    Field{"cache-size", &NodeSettings::cache_size,
          "How much file data this node keeps, if it is a cache.", "10G", check_size},
};

Result<NodeSettings> read_table(const toml::table& table) {
  NodeSettings settings;
  for (const auto& [key, node] : table) {
    const auto line = key.source().begin.line;
    const auto* field = std::ranges::find(kFields, key.str(), &Field::key);
    if (field == kFields.end()) {
      return fail(
          std::errc::invalid_argument,
          "line {}: there is no setting \"{}\"\nThis file takes listen, advertise and cache-size.",
          line, printable(key.str()));
    }
    if (node.is_integer() && field->check == check_size) {
      settings.*field->value = std::to_string(node.as_integer()->get());
      continue;
    }
    if (!node.is_string()) {
      return fail(std::errc::invalid_argument,
                  "line {0}: {1} is not text\nWrite it in quotes, as in {1} = \"{2}\".", line,
                  field->key, field->example);
    }
    settings.*field->value = node.as_string()->get();
  }
  PATCHFS_TRY(check(settings, ""));
  return settings;
}

}  // namespace

Result<std::uint64_t> parse_cache_size(std::string_view text) {
  Result<std::uint64_t> bytes = parse_size(text);
  if (!bytes || *bytes >= kMinCacheBytes) return bytes;
  return fail(std::errc::invalid_argument, "{} is too small for a cache\nGive {} or more.",
              format_size(*bytes), format_size(kMinCacheBytes));
}

Result<void> check(const NodeSettings& settings, std::string_view prefix) {
  for (const Field& field : kFields) {
    if ((settings.*field.value).empty()) continue;
    if (const Result<void> valid = field.check(settings.*field.value); !valid) {
      return fail(valid.error().code, "{}{}: {}", prefix, field.key, valid.error().what);
    }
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
  std::string text = "# The settings of this PatchFS node. patchfsd reads them when it starts.\n";
  for (const Field& field : kFields) {
    const std::string_view value = settings.*field.value;
    text += fmt::format("\n# {}\n{}{} = \"{}\"\n", field.comment, value.empty() ? "# " : "",
                        field.key, value.empty() ? field.example : value);
  }
  return text;
}

std::string with_cache_size(std::string_view toml, std::string_view size) {
  static const std::regex kSetting(
      R"(^((\xEF\xBB\xBF)?[ \t]*["']?cache-size["']?[ \t]*=[ \t]*)("[^"]*"|'[^']*'|\w+))",
      std::regex::multiline);
  const std::string text(toml);
  if (!std::regex_search(text, kSetting))
    return fmt::format("{}\ncache-size = \"{}\"\n", text, size);
  return std::regex_replace(text, kSetting, fmt::format("$1\"{}\"", size));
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
