#include "bucket/s3.h"

#include <absl/strings/escaping.h>
#include <curl/curl.h>
#include <openssl/evp.h>
#include <pugixml.hpp>

#include <condition_variable>
#include <random>
#include <regex>

#include "core/address.h"
#include "core/units.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 4;
constexpr auto kFirstBackOff = 100ms;
constexpr long kConnectSeconds = 3;
// Without a byte. A reader waits 10 s in all, and must have time left to turn to a peer.
constexpr long kReadSeconds = 5;
constexpr long kWriteSeconds = 60;
constexpr std::size_t kMaxAnswerBytes = 64 * kMiB;
constexpr int kKeysPerPage = 1000;

Bytes digest(const EVP_MD* kind, ByteView bytes) {
  Bytes hash(EVP_MD_get_size(kind), '\0');
  PATCHFS_ASSERT(EVP_Digest(bytes.data(), bytes.size(), raw(hash), nullptr, kind, nullptr) == 1);
  return hash;
}

std::string escaped(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> result(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return result.get();
}

// Only the code, since the rest may repeat credentials.
std::string code_in(const Bytes& answer) {
  pugi::xml_document document;
  document.load_buffer(answer.data(), answer.size());
  return printable(ByteView(document.child("Error").child_value("Code")).substr(0, 64));
}

}  // namespace

bool pause(const std::stop_token& stop, std::chrono::nanoseconds span) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, span, [] { return false; });
  return !stop.stop_requested();
}

Result<Bucket> Bucket::parse(std::string_view text) {
  constexpr std::size_t kMaxBytes = 500;
  static const std::regex kForm(
      R"((https?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?/\w[\w.-]*)((?:/\w[\w.-]*)*)/?)");
  std::match_results<std::string_view::const_iterator> parts;
  if (text.size() > kMaxBytes || !std::regex_match(text.begin(), text.end(), parts, kForm)) {
    // It is not repeated, as it may hold a password.
    return fail(std::errc::invalid_argument,
                "that is not the address of a bucket\nWrite https://HOST:PORT/BUCKET or "
                "https://HOST:PORT/BUCKET/PREFIX, with letters, digits and ._- in the names.");
  }
  return Bucket{parts.str(1), parts.length(2) == 0 ? "" : parts.str(2).substr(1) + '/'};
}

std::string Bucket::text() const {
  return prefix.empty() ? url : url + '/' + prefix.substr(0, prefix.size() - 1);
}

struct S3::Call {
  const char* method = "GET";
  std::string path;
  std::vector<std::string> headers;
  ByteView body;
  std::optional<Take> take;  // Or else the answer is kept.

  // Of the last attempt.
  void* curl = nullptr;
  long status = 0;
  Bytes answer;
  std::uint64_t taken_bytes = 0;
  bool may_pass = false;

  static std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t length, void* self) {
    Call& call = *static_cast<Call*>(self);
    curl_easy_getinfo(call.curl, CURLINFO_RESPONSE_CODE, &call.status);
    if (call.take && call.status == 206) {
      call.taken_bytes += length;
      return (*call.take)(call.taken_bytes - length, {data, length}) ? length : 0;
    }
    call.answer.append(data, length);
    return call.answer.size() <= kMaxAnswerBytes ? length : 0;
  }
};

void S3::Cleanup::operator()(void* handle) const { curl_easy_cleanup(handle); }

S3::S3(Bucket bucket, Credentials credentials, std::stop_token stop)
    : bucket_(std::move(bucket)), credentials_(std::move(credentials)), stop_(std::move(stop)) {
  static const CURLcode kReady = curl_global_init(CURL_GLOBAL_DEFAULT);
  curl_.reset(curl_easy_init());
  PATCHFS_ASSERT(kReady == CURLE_OK && curl_ != nullptr);
}

S3::S3(S3&& other) noexcept = default;
S3& S3::operator=(S3&& other) noexcept = default;
S3::~S3() = default;

Result<void> S3::attempt(Call& call) {
  void* const curl = call.curl = curl_.get();
  call.answer.clear();
  call.taken_bytes = 0;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : call.headers)
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  const auto is_stopped = +[](void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<std::stop_token*>(stop)->stop_requested() ? 1 : 0;
  };
  const bool is_put = ByteView(call.method) == "PUT";

  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (bucket_.url + call.path).c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4,
                   fmt::format("aws:amz:{}:s3", credentials_.region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, credentials_.key_id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, credentials_.secret.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, is_put ? kWriteSeconds : kReadSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, long{512 * kKiB});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Call::on_bytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &call);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (const char* bundle = std::getenv("AWS_CA_BUNDLE"))
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  if (is_put) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.data());
  }

  const CURLcode outcome = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call.status);
  if (outcome != CURLE_OK) {
    call.may_pass = outcome != CURLE_OPERATION_TIMEDOUT &&
                    outcome != CURLE_PEER_FAILED_VERIFICATION && outcome != CURLE_WRITE_ERROR;
    // An answer that breaks off may be the fault of the one object.
    return fail(outcome == CURLE_PARTIAL_FILE ? std::errc::io_error : std::errc::network_down,
                "cannot reach {}: {}\nCheck that the store runs, and that this machine reaches and "
                "trusts it.",
                bucket_.url, curl_easy_strerror(outcome));
  }
  if (call.status / 100 == 2) return {};
  const std::string code = code_in(call.answer);
  call.may_pass = call.status >= 500 || call.status == 429 || call.status == 408 ||
                  call.status == 409 || code == "RequestTimeout" || code == "BadDigest";
  const bool is_gone = (call.status == 404 && code == "NoSuchKey") || call.status == 416;
  const bool is_busy = call.status == 503 || call.status == 429 || call.status == 408;
  return fail(
      is_gone   ? std::errc::no_such_file_or_directory
      : is_busy ? std::errc::network_down
                : std::errc::io_error,
      "{} answers {} {}\n{}", bucket_.url, call.status, code,
      call.may_pass
          ? "Check the store's health."
          : "Check the bucket's name, the region, the credentials and this machine's clock.");
}

Result<void> S3::perform(Call& call) {
  call.headers.push_back("x-amz-content-sha256: " + hex(digest(EVP_sha256(), call.body)));
  if (!credentials_.session_token.empty())
    call.headers.push_back("x-amz-security-token: " + credentials_.session_token);
  thread_local std::minstd_rand random(std::random_device{}());
  for (int attempts = 1;; ++attempts) {
    Result<void> outcome = attempt(call);
    const auto longest = kFirstBackOff * (1 << attempts);
    if (outcome || !call.may_pass || attempts == kAttempts ||
        !pause(stop_, longest / 2 + 1ms * (random() % (longest / 2ms))))
      return outcome;
  }
}

Result<void> S3::put(const std::string& key, ByteView bytes) {
  Call call{"PUT",
            '/' + bucket_.prefix + key,
            {"Content-Type: application/octet-stream",
             "Content-MD5: " + absl::Base64Escape(digest(EVP_md5(), bytes))},
            bytes};
  return perform(call);
}

Result<Bytes> S3::get(const std::string& key) {
  Call call{.path = '/' + bucket_.prefix + key};
  return perform(call).map([&] { return std::move(call.answer); });
}

Result<void> S3::get(const std::string& key, std::uint64_t offset, std::uint64_t length,
                     Take take) {
  const auto take_asked = [&](std::uint64_t at, ByteView bytes) {
    return at + bytes.size() <= length && take(at, bytes);
  };
  Call call{.path = '/' + bucket_.prefix + key,
            .headers = {fmt::format("Range: bytes={}-{}", offset, offset + length - 1)},
            .take = Take(take_asked)};
  PATCHFS_TRY(perform(call));
  if (call.taken_bytes == length) return {};
  if (call.status == 206)
    return fail(std::errc::no_such_file_or_directory, "an object ends too early");
  return fail(std::errc::io_error,
              "{} does not answer for a range of bytes\nUse a store that does.", bucket_.url);
}

Result<Bytes> S3::get(const std::string& key, std::uint64_t offset, std::uint64_t length) {
  Bytes range;
  const auto keep = [&](std::uint64_t at, ByteView bytes) {
    range.replace(at, Bytes::npos, bytes);
    return true;
  };
  return get(key, offset, length, keep).map([&] { return std::move(range); });
}

Result<void> S3::remove(const std::string& key) {
  Call call{"DELETE", '/' + bucket_.prefix + key};
  Result<void> removed = perform(call);
  return !removed && removed.error().code == std::errc::no_such_file_or_directory ? Result<void>()
                                                                                  : removed;
}

Result<void> S3::list(const std::string& prefix, Visit visit) {
  for (std::string token;;) {
    // libcurl signs the query as it is given, so it must be sorted and escaped here.
    Call call{.path = fmt::format("?{}list-type=2&max-keys={}&prefix={}",
                                  token.empty() ? "" : "continuation-token=" + escaped(token) + '&',
                                  kKeysPerPage, escaped(bucket_.prefix + prefix))};
    PATCHFS_TRY(perform(call));
    pugi::xml_document document;
    document.load_buffer(call.answer.data(), call.answer.size());
    const pugi::xml_node page = document.child("ListBucketResult");
    if (!page)
      return fail(std::errc::io_error,
                  "{} does not list its objects as S3 does\nCheck its address.", bucket_.url);
    std::vector<std::string> keys;
    for (const pugi::xml_node object : page.children("Contents")) {
      const ByteView key = object.child_value("Key");
      if (key.starts_with(bucket_.prefix + prefix))
        keys.emplace_back(key.substr(bucket_.prefix.size()));
    }
    PATCHFS_TRY(visit(keys));
    const std::string next =
        page.child("IsTruncated").text().as_bool() ? page.child_value("NextContinuationToken") : "";
    if (next.empty() || std::exchange(token, next) == next) return {};
  }
}

}  // namespace patchfs
