#include "daemon/damage.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/files.h"
#include "store/lmdb_database.h"

namespace patchfs {
namespace {

std::atomic<const char*> last_words = nullptr;

// What SIGSEGV did before the outermost guard.
struct sigaction usual_segv{};

void say_last_words(int signal) {
  if (signal == SIGSEGV && !is_inside_lmdb()) {
    sigaction(SIGSEGV, &usual_segv, nullptr);  // Our own bug. It strikes again on return.
    return;
  }
  const char* const text = last_words;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text, std::strlen(text));
  _exit(EXIT_FAILURE);
}

std::string explanation(const std::filesystem::path& directory, std::string_view cause) {
  return fmt::format(
      "the database in {} is damaged: {}\n"
      "Run `sitectl rejoin DIR TOKEN` with a token from another node. That keeps what can still be "
      "read of the unsent work. If there is no other node, restore a backup.",
      printable_path(directory), cause);
}

}  // namespace

Error explain(const StoreDamaged& damage, const std::filesystem::path& directory) {
  const std::string what = damage.what();
  const bool has_remedy = what.find('\n') != std::string::npos;
  return {std::errc::io_error, has_remedy ? what : explanation(directory, what)};
}

CrashAsDamage::CrashAsDamage(const std::filesystem::path& directory,
                             std::initializer_list<int> signals)
    : message_(fmt::format("{}: {}\n", program_invocation_short_name,
                           explanation(directory, "reading it crashed this process"))),
      outer_message_(last_words.exchange(message_.c_str())) {
  if (outer_message_ == nullptr) sigaction(SIGSEGV, nullptr, &usual_segv);
  struct sigaction action{};
  action.sa_handler = say_last_words;
  for (const int number : signals) {
    struct sigaction outer{};
    sigaction(number, &action, &outer);
    outer_actions_.emplace_back(number, outer);
  }
}

CrashAsDamage::~CrashAsDamage() {
  for (const auto& [number, action] : outer_actions_) sigaction(number, &action, nullptr);
  last_words = outer_message_;
}

}  // namespace patchfs
