#include "sim/scenario.h"

#include <catch2/catch.hpp>

#include <filesystem>
#include <set>

#include "sim/coverage.h"
#include "sim/play.h"

namespace patchfs::sim {
namespace {

using Catch::Contains;
using Catch::StartsWith;

std::set<std::filesystem::path> scenario_files() {
  return {std::filesystem::directory_iterator(PATCHFS_SCENARIOS), {}};
}

// The trees that it ends with, or else the error.
std::string outcome_of(std::string_view text) {
  const Result<Played> played = parse_scenario(text).and_then(play);
  if (!played) return played.error().what;
  std::string trees;
  for (const Outcome& outcome : played->outcomes) trees += outcome.tree;
  return trees;
}

TEST_CASE("every scenario ends as expected, in every order") {
  for (const std::filesystem::path& file : scenario_files()) {
    INFO(file.filename());
    const Result<Scenario> scenario = load_scenario(file);
    const Result<Played> played = scenario.and_then(play);
    if (!played) {
      FAIL_CHECK(played.error().what);
      continue;
    }
    REQUIRE(scenario->expected);
    for (const Outcome& outcome : played->outcomes) {
      INFO(outcome.order);
      CHECK_THAT(differences(*scenario->expected, outcome.tree), Catch::Equals(""));
    }
  }
}

TEST_CASE("every row of the table of conflicts has a scenario") {
  std::set<int> rows;
  for (const std::filesystem::path& file : scenario_files())
    rows.insert(std::stoi(file.filename()));
  CHECK(rows.size() == kConflictRows);
}

TEST_CASE("three sites that save in turns, in any styles, leave one file each") {
  const std::array<std::string_view, 3> sites{"oslo", "lima", "pune"};
  const auto oslo = GENERATE("write", "save", "vim");
  const auto lima = GENERATE("write", "save", "vim");
  const auto pune = GENERATE("write", "save", "vim");
  std::string text = "sites oslo lima pune\noslo write f 0\npartition oslo | lima | pune\n";
  for (int turn = 0; turn < 3; ++turn) {
    text += fmt::format("oslo {1} f oslo{0}\nlima {2} f lima{0}\npune {3} f pune{0}\n", turn, oslo,
                        lima, pune);
  }
  const Played played = parse_scenario(text).and_then(play).value();
  for (const auto& [tree, order] : played.outcomes) {
    INFO(text << order << '\n' << tree);
    CHECK_THAT(tree, StartsWith("f \""));
    CHECK(std::ranges::count(tree, '\n') == 3);
    CHECK(std::ranges::count(tree, '~') == 0);
    for (const std::string_view site : sites) {
      CHECK_THAT(tree, Contains(fmt::format("\"{}2\"", site)));
    }
  }
}

TEST_CASE("either order gives each outcome once") {
  CHECK(outcome_of("sites a b\na write f 0\npartition a | b\neither order\na mv f x\nb mv f y") ==
        "y \"0\"\nx \"0\"\n");
}

TEST_CASE("a scenario may have a byte order mark, CRLF, comments and any bytes in quotes") {
  CHECK(outcome_of("\xef\xbb\xbfsites tromsø # One will do.\r\n\r\n"
                   "tromsø write \"a b#\" \"\\\"\\x00\\xff\\n\\\\å\"\r\n") ==
        "\"a b#\" \"\\\"\\x00\\xff\\n\\\\å\"\n");
}

TEST_CASE("a mistake in a scenario is named, with its line") {
  const auto [text, error] = GENERATE(table<std::string, std::string>({
      {"", "it names no sites"},
      {std::string("s\0i\0", 4), "it is not UTF-8 text"},
      {std::string(kMaxScenarioBytes + 1, '\n'), "it is over 1 MiB"},
      {"oslo write f x", "line 1: a scenario first names its sites"},
      {"sites a a", "line 1: a is named twice"},
      {"sites a heal", "line 1: heal cannot be the name of a site"},
      {"sites a b c d e f g", "line 1: there are over 6 sites"},
      {"sites a\n\nb write f x", "line 3: b is neither a site nor a command"},
      {"sites a\na wirte f x", "line 2: wirte is not something that a site can do"},
      {"sites a\na mv f", "line 2: too few arguments\nWrite: a mv PATH PATH"},
      {"sites a\na rm f g", "line 2: too many arguments"},
      {"sites a\na write f \"x", "line 2: the closing quote is missing"},
      {"sites a\na write f \"\\q\"", "line 2: unknown escape"},
      {"sites a\na write /f x", "line 2: /f is not a path from the root"},
      {"sites a\na write ../f x", "line 2: ../f is not a path from the root"},
      {"sites a\na chmod f 999", "line 2: 999 is not an octal mode"},
      {"sites a\na truncate f -1", "line 2: -1 is not a number"},
      {"sites a\nat 2030-02-30 09:00:00", "line 2: that is no time"},
      {"sites a\nat 2030-01-02 09:00:00\nat 2030-01-01 09:00:00", "line 3: that time is earlier"},
      {"sites a b c\npartition a | b", "line 2: c is on no side"},
      {"sites a b\npartition a b", "line 2: a partition needs two sides"},
      {"sites a\na rm f", "line 2: No such file or directory"},
      {"sites a\na rm f*", "line 2: f* matches 0 paths at a"},
      {"sites a\na close @f", "line 2: @f is not open at a"},
  }));
  CHECK_THAT(outcome_of(text), StartsWith(error));
}

TEST_CASE("an outcome that differs is shown line by line") {
  const std::string_view tree = "d/\nd/f.conflict-oslo-1 \"a\"\nf \"x\"\n";
  CHECK(differences({"f \"x\"", "d/", "d/f.conflict-* \"a\""}, tree).empty());
  CHECK(differences({"f \"*\"", "d/", "d/* \"a\""}, tree) ==
        "missing:    f \"*\"\nunexpected: f \"x\"\n");
  CHECK_THAT(differences({"f \"x\"", "d/", "* \"a\""}, tree), StartsWith("missing:    * \"a\""));
}

}  // namespace
}  // namespace patchfs::sim
