#include "sync/token.h"

#include <catch2/catch.hpp>

namespace patchfs {
namespace {

std::string some_token() { return to_text(Token{{1, 2}, {{{3, 4}, "[::1]:7400"}}}); }

TEST_CASE("a token is read as it is pasted") {
  const std::string text = some_token();
  for (const std::string& pasted : {text, "  " + text + "\r\n", "\xef\xbb\xbf" + text,
                                    text.substr(0, 70) + "\n" + text.substr(70)}) {
    const Result<Token> token = parse_token(pasted);
    REQUIRE(token);
    CHECK(token->secret == Secret{1, 2});
    CHECK(token->sponsors == std::vector<Contact>{{{3, 4}, "[::1]:7400"}});
    CHECK_FALSE(token->volume_key);
  }
}

TEST_CASE("a recovery token carries the key and every sponsor") {
  const Token made{{1}, {{{2}, "a:1"}, {{3}, "b:2"}}, Secret{4}};
  const Token token = parse_token(to_text(made)).value();
  CHECK(token.sponsors == made.sponsors);
  CHECK(token.volume_key == made.volume_key);
  CHECK(parse_contact(to_text(made.sponsors[1])) == made.sponsors[1]);
}

TEST_CASE("a token that is cut or mistyped anywhere is refused") {
  const std::string text = some_token();
  for (std::size_t i = 0; i < text.size(); ++i) {
    std::string mistyped = text;
    mistyped[i] = mistyped[i] == '0' ? '1' : '0';
    CHECK_FALSE(parse_token(mistyped));
    CHECK_FALSE(parse_token(text.substr(0, i)));
  }
}

}  // namespace
}  // namespace patchfs
