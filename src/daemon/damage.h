// Tells the operator of a damaged database, and of the way to recover.
#pragma once

#include <csignal>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "core/result.h"

namespace patchfs {

Error explain(const StoreDamaged& damage, const std::filesystem::path& directory);

// LMDB trusts its file, so damage can end in a signal. While this lives, each of `signals` prints
// the explanation and exits with 1. SIGSEGV does so only inside LMDB. Guards may nest.
class CrashAsDamage {
 public:
  CrashAsDamage(const std::filesystem::path& directory, std::initializer_list<int> signals);
  CrashAsDamage(const CrashAsDamage&) = delete;
  CrashAsDamage& operator=(const CrashAsDamage&) = delete;
  ~CrashAsDamage();

 private:
  std::string message_;
  const char* outer_message_;
  std::vector<std::pair<int, struct sigaction>> outer_actions_;
};

}  // namespace patchfs
