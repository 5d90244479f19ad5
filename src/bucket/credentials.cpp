#include "bucket/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/files.h"
#include "core/units.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileName = "credentials";

std::string variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value == nullptr || trimmed(value).empty() ? otherwise : std::string(trimmed(value));
}

// They go into headers.
std::optional<Credentials> completed(Credentials credentials) {
  credentials.region = variable(
      "AWS_REGION", variable("AWS_DEFAULT_REGION",
                             credentials.region.empty() ? "us-east-1" : credentials.region));
  const std::string all =
      credentials.key_id + credentials.secret + credentials.session_token + credentials.region;
  if (credentials.key_id.empty() || credentials.secret.empty() ||
      !std::ranges::all_of(all, absl::ascii_isgraph))
    return std::nullopt;
  return credentials;
}

Result<Credentials> read(const fs::path& file, const std::string& profile) {
  const Result<Bytes> text = read_small_file(file);
  PATCHFS_TRY(text);
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail(std::errc::permission_denied, "other users can open {0}\nRun `chmod 600 {0}`.",
                printable_path(file));
  }
  if (std::optional<Credentials> credentials = Credentials::parse(*text, profile))
    return *credentials;
  return fail(std::errc::invalid_argument,
              "{} has no credentials under [{}]\nIt needs the lines aws_access_key_id = ... and "
              "aws_secret_access_key = ...",
              printable_path(file), printable(profile));
}

}  // namespace

std::optional<Credentials> Credentials::from_environment() {
  return completed({variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                    variable("AWS_SESSION_TOKEN")});
}

Result<Credentials> Credentials::find(const fs::path& directory) {
  if (std::optional<Credentials> credentials = from_environment()) return *credentials;
  if (is_present(directory / kFileName)) return read(directory / kFileName, "default");
  const fs::path shared =
      variable("AWS_SHARED_CREDENTIALS_FILE", variable("HOME") + "/.aws/credentials");
  if (is_present(shared)) return read(shared, variable("AWS_PROFILE", "default"));
  return fail(std::errc::permission_denied,
              "there are no credentials for the object store\nSet AWS_ACCESS_KEY_ID and "
              "AWS_SECRET_ACCESS_KEY, or write them in {} with mode 0600.",
              printable_path(directory / kFileName));
}

std::optional<Credentials> Credentials::parse(const std::string& text, const std::string& profile) {
  std::map<std::string, std::string> values;
  bool is_ours = true;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (absl::StartsWith(line, "[")) is_ours = line == "[" + profile + "]";
    const std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits('=', 1));
    if (is_ours)
      values[absl::AsciiStrToLower(absl::StripAsciiWhitespace(pair.first))] = trimmed(pair.second);
  }
  return completed({values["aws_access_key_id"], values["aws_secret_access_key"],
                    values["aws_session_token"], values["region"]});
}

std::string Credentials::text() const {
  return fmt::format(
      "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\naws_session_token = "
      "{}\nregion = {}\n",
      key_id, secret, session_token, region);
}

Result<void> Credentials::save(const fs::path& directory) const {
  const fs::path file = directory / kFileName;
  return read(file, "default").map(&Credentials::text) == text() ? Result<void>()
                                                                 : replace_file(file, text());
}

}  // namespace patchfs
