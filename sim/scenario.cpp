#include "sim/scenario.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <span>

#include "core/descriptor.h"
#include "sim/listing.h"
#include "tree/patch.h"

namespace patchfs::sim {
namespace {

using Words = std::span<const std::string>;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kBlanks = " \t\r";
constexpr std::array<std::string_view, 6> kKeywords{"sites",  "at",   "partition",
                                                    "either", "sync", "heal"};

struct Syntax {
  std::string_view name;
  Verb verb;
  std::string_view arguments;
};

// The parser reads these descriptions, and shows them in its errors.
constexpr std::array kCalls{
    Syntax{"write", Verb::write, "FILE TEXT..."},
    Syntax{"save", Verb::save, "PATH TEXT..."},
    Syntax{"vim", Verb::vim, "PATH TEXT..."},
    Syntax{"write-at", Verb::write_at, "FILE OFFSET TEXT"},
    Syntax{"append", Verb::append, "FILE TEXT..."},
    Syntax{"truncate", Verb::truncate, "FILE SIZE"},
    Syntax{"mkdir", Verb::mkdir, "PATH"},
    Syntax{"rm", Verb::rm, "PATH"},
    Syntax{"rm-r", Verb::rm_r, "PATH"},
    Syntax{"rmdir", Verb::rmdir, "PATH"},
    Syntax{"mv", Verb::mv, "PATH PATH"},
    Syntax{"exchange", Verb::exchange, "PATH PATH"},
    Syntax{"ln", Verb::ln, "PATH PATH"},
    Syntax{"symlink", Verb::symlink, "PATH TARGET"},
    Syntax{"chmod", Verb::chmod, "PATH MODE"},
    Syntax{"chown", Verb::chown, "PATH UID"},
    Syntax{"xattr", Verb::xattr, "PATH NAME TEXT"},
    Syntax{"open", Verb::open, "PATH @NAME"},
    Syntax{"close", Verb::close, "@NAME"},
    Syntax{"restart", Verb::restart, ""},
};

template <class... Args>
auto mistake(fmt::format_string<Args...> format, Args&&... args) {
  return fail(std::errc::invalid_argument, format, std::forward<Args>(args)...);
}

Result<std::uint64_t> parse_number(std::string_view text, int base, std::uint64_t limit) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error == std::errc{} && end == text.end() && number <= limit) return number;
  return base == 8 ? mistake("{} is not an octal mode up to {:o}", word(text), limit)
                   : mistake("{} is not a number from 0 to {}", word(text), limit);
}

// Takes what follows a backslash.
Result<char> take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "\\\"ntr";
  constexpr std::string_view kMeanings = "\\\"\n\t\r";
  if (const std::size_t at = kLetters.find(text.front()); at != std::string_view::npos) {
    text.remove_prefix(1);
    return kMeanings[at];
  }
  if (text.starts_with('x') && text.size() >= 3) {
    if (const auto byte = parse_number(text.substr(1, 2), 16, UINT8_MAX)) {
      text.remove_prefix(3);
      return static_cast<char>(*byte);
    }
  }
  return mistake("unknown escape\nThe escapes are \\\\, \\\", \\n, \\t, \\r and \\xHH.");
}

// Takes what follows an opening quote.
Result<std::string> take_quoted(std::string_view& text) {
  std::string bytes;
  while (!text.empty()) {
    Result<char> letter = text.front();
    text.remove_prefix(1);
    if (letter == '"') return bytes;
    if (letter == '\\' && !text.empty()) letter = take_escape(text);
    PATCHFS_TRY(letter);
    bytes += *letter;
  }
  return mistake("the closing quote is missing");
}

Result<std::vector<std::string>> split(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
    if (line.empty() || line.front() == '#') return words;
    if (line.front() == '"') {
      line.remove_prefix(1);
      const Result<std::string> bytes = take_quoted(line);
      PATCHFS_TRY(bytes);
      words.push_back(*bytes);
    } else {
      words.emplace_back(line.substr(0, line.find_first_of(kBlanks)));
      line.remove_prefix(words.back().size());
    }
  }
}

bool is_valid_path(std::string_view path) {
  const std::string_view name = name_of(path);
  if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
    return false;
  }
  return name.size() == path.size() || is_valid_path(directory_of(path));
}

Result<void> add_argument(Step& step, std::string_view kind, const std::string& text) {
  constexpr std::size_t kMaxPathBytes = 4095;
  if (kind == "OFFSET" || kind == "SIZE" || kind == "MODE" || kind == "UID") {
    const Result<std::uint64_t> number =
        kind == "MODE" ? parse_number(text, 8, 07777)
                       : parse_number(text, 10, kind == "UID" ? UINT32_MAX : kMaxScenarioBytes);
    PATCHFS_TRY(number);
    step.number = *number;
    return {};
  }
  if (kind == "PATH" || kind == "FILE") {
    if (text.size() > kMaxPathBytes) return mistake("a path is over {} bytes", kMaxPathBytes);
    if (!is_valid_path(text)) {
      return mistake("{} is not a path from the root\nWrite it like docs/plan.txt.", word(text));
    }
  }
  if (kind == "@NAME" && !text.starts_with('@')) {
    return mistake("the name of a descriptor starts with @");
  }
  step.words.push_back(text);
  return {};
}

Result<void> parse_call(Step& step, const std::string& site, Words words) {
  const auto syntax = std::ranges::find(kCalls, words.empty() ? "" : words[0], &Syntax::name);
  if (syntax == kCalls.end()) {
    std::string known;
    for (const Syntax& call : kCalls) known += fmt::format(" {}", call.name);
    return mistake("{} is not something that a site can do\nUse one of:{}.",
                   word(words.empty() ? "" : words[0]), known);
  }
  step.verb = syntax->verb;
  words = words.subspan(1);
  const std::vector<std::string> kinds = split(syntax->arguments).value();
  const bool repeats = syntax->arguments.ends_with("...");
  if (words.size() < kinds.size() || (words.size() > kinds.size() && !repeats)) {
    return mistake("too {} arguments\nWrite: {} {} {}",
                   words.size() < kinds.size() ? "few" : "many", site, syntax->name,
                   syntax->arguments);
  }
  for (std::size_t at = 0; at < words.size(); ++at) {
    PATCHFS_TRY(add_argument(step, kinds[std::min(at, kinds.size() - 1)], words[at]));
  }
  return {};
}

class Parser {
 public:
  Result<void> add_line(std::size_t line, Words words) {
    if (scenario_.expected) return add_expected(words);
    if (scenario_.sites.empty()) return set_sites(words);
    if (words[0] == "----" && words.size() == 1) {
      scenario_.expected.emplace();
      return {};
    }
    Step step{.line = line, .site = find_site(words[0])};
    PATCHFS_TRY(step.site ? parse_call(step, words[0], words.subspan(1))
                          : parse_command(step, words[0], words.subspan(1)));
    if (!step.site) in_either_order_ = step.verb == Verb::either_order;
    scenario_.steps.push_back(std::move(step));
    return {};
  }

  Result<Scenario> finish() && {
    if (scenario_.sites.empty()) return mistake("it names no sites\nBegin with: sites oslo lima");
    return std::move(scenario_);
  }

 private:
  [[nodiscard]] std::optional<std::size_t> find_site(const std::string& name) const {
    const auto site = std::ranges::find(scenario_.sites, name);
    if (site == scenario_.sites.end()) return std::nullopt;
    return site - scenario_.sites.begin();
  }

  Result<void> set_sites(Words words) {
    if (words[0] != "sites" || words.size() < 2) {
      return mistake("a scenario first names its sites\nBegin with: sites oslo lima");
    }
    if (words.size() - 1 > kMaxSites) return mistake("there are over {} sites", kMaxSites);
    for (const std::string& name : words.subspan(1)) {
      if (!is_valid_label(name) || name == "|" || std::ranges::count(kKeywords, name) != 0) {
        return mistake("{} cannot be the name of a site", word(name));
      }
      if (find_site(name)) return mistake("{} is named twice", word(name));
      scenario_.sites.push_back(name);
    }
    return {};
  }

  Result<void> parse_command(Step& step, const std::string& command, Words words) {
    if (command == "at") return parse_time(step, words);
    if (command == "partition") return parse_sides(step, words);
    if (command == "either") {
      step.verb = Verb::either_order;
      if (words.size() == 1 && words[0] == "order") return {};
      return mistake("expected: either order");
    }
    if (command == "sync" || command == "heal") {
      step.verb = command == "sync" ? Verb::sync : Verb::heal;
      if (words.empty()) return {};
      return mistake("{} takes no arguments", command);
    }
    if (command == "sites") return mistake("the sites are already named");
    return mistake(
        "{} is neither a site nor a command\n"
        "Start a line with a site's name, or with at, partition, either order, sync or heal.",
        word(command));
  }

  Result<void> parse_time(Step& step, Words words) {
    if (in_either_order_) return mistake("`at` cannot follow `either order`, which sets the times");
    const std::string text = words.size() == 2 ? words[0] + ' ' + words[1] : "";
    std::tm parts{};
    const char* const end = strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
    const int day = parts.tm_mday;
    const std::time_t seconds = timegm(&parts);
    if (end != text.c_str() + text.size() || parts.tm_mday != day || parts.tm_year < 100 ||
        parts.tm_year >= 300) {
      return mistake("that is no time from 2000 to 2199\nWrite it like: at 2030-01-15 09:00:00");
    }
    if (seconds < time_) return mistake("that time is earlier than the one before");
    time_ = seconds;
    step.verb = Verb::at;
    step.number = seconds;
    return {};
  }

  Result<void> parse_sides(Step& step, Words words) const {
    step.verb = Verb::partition;
    step.sides.emplace_back();
    std::vector<std::string> left = scenario_.sites;
    for (const std::string& name : words) {
      if (name == "|") {
        step.sides.emplace_back();
      } else if (!find_site(name)) {
        return mistake("{} is not a site", word(name));
      } else if (std::erase(left, name) == 0) {
        return mistake("{} is named twice", word(name));
      } else {
        step.sides.back().push_back(*find_site(name));
      }
    }
    if (step.sides.size() < 2 || std::ranges::count(step.sides, std::vector<std::size_t>{}) != 0) {
      return mistake("a partition needs two sides or more\nWrite it like: partition oslo | lima");
    }
    if (!left.empty()) return mistake("{} is on no side", word(left.front()));
    return {};
  }

  // Spells the line as `describe` would.
  Result<void> add_expected(Words words) {
    std::string line = word(words[0]);
    for (std::size_t at = 1; at < words.size(); ++at) {
      const bool is_bytes = (at == 1 && !words[0].ends_with('/') && words[1] != "->") ||
                            (at == 2 && words[1] == "->") || (at > 2 && words[at - 2] == "xattr");
      line += ' ' + (is_bytes ? quote(words[at]) : word(words[at]));
    }
    scenario_.expected->push_back(std::move(line));
    return {};
  }

  Scenario scenario_;
  std::int64_t time_ = kScenarioStart.seconds;
  bool in_either_order_ = false;
};

Result<std::string> read_text(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("cannot open it");
  std::string text(kMaxScenarioBytes + 1, '\0');
  std::size_t length = 0;
  while (const ssize_t got = read(file.get(), text.data() + length, text.size() - length)) {
    if (got < 0) return fail_errno("cannot read it");
    length += got;
  }
  text.resize(length);
  return text;
}

}  // namespace

Result<Scenario> parse_scenario(std::string_view text) {
  if (text.size() > kMaxScenarioBytes) return mistake("it is over 1 MiB");
  if (text.find('\0') != std::string_view::npos) {
    return mistake("it is not UTF-8 text\nIf it is UTF-16, save it as UTF-8.");
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Parser parser;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const Result<void> added = split(line).and_then([&](const std::vector<std::string>& words) {
      return words.empty() ? Result<void>() : parser.add_line(number, words);
    });
    if (!added) return mistake("line {}: {}", number, added.error().what);
  }
  return std::move(parser).finish();
}

Result<Scenario> load_scenario(const std::string& path) {
  Result<Scenario> scenario = read_text(path).and_then(parse_scenario);
  if (!scenario) return fail(scenario.error().code, "{}: {}", word(path), scenario.error().what);
  return scenario;
}

}  // namespace patchfs::sim
