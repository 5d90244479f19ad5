# shellcheck shell=bash disable=SC2034  # The variables are for the scripts that source this.
# What the scripts share, and every Debian package that the project needs. Moves to the top folder.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build_dir=$(realpath --canonicalize-missing "${PATCHFS_BUILD_DIR:-$root/build}")
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/patchfs
export PATCHFS_BUILD_DIR=$build_dir
cd "$root" || exit

build_packages=(
  cmake g++ ninja-build pkgconf protobuf-c-compiler fuse3
  catch2 cppzmq-dev libabsl-dev libcivetweb-dev libcli11-dev libcurl4-openssl-dev libexpected-dev
  libfmt-dev libfuse3-dev libjemalloc-dev liblmdb-dev libprotobuf-c-dev libpugixml-dev
  libsodium-dev libspdlog-dev libssl-dev libsystemd-dev libtomlplusplus-dev libxxhash-dev
  libzmq3-dev libzstd-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
)
package_packages=(dpkg-dev file)
test_packages=(
  python3-pytest attr curl dbench e2fsprogs fio gcc git make openssl rsync sqlite3 systemd
  util-linux-extra "${package_packages[@]}"
)
bench_packages=(bindfs curl fio git golang-1.19-src linux-source-6.1 make python3-matplotlib xz-utils)
lint_packages=(clang-19 clang-format-19 clang-tidy-19 git jq python3-venv shellcheck)
ci_packages=(ca-certificates ccache libacl1-dev)
rust_packages=(cargo-web)  # Newer than Debian's cargo, which cannot build the outside test suites.

say() { echo "${0##*/}: $*" >&2; }

# install_missing PACKAGE...
install_missing() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so install the likes of these yourself: $*"
    return
  fi
  for package; do
    if [[ $(dpkg-query --show --showformat '${db:Status-Status} ' "$package" 2>/dev/null) != \
      installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "packages are missing, and there is no sudo to install them with"
      echo "Run as root: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# Prints the comment at the top of the script and exits, if the first argument asks for it.
help_if_asked() {
  [[ ${1:-} == -h || ${1:-} == --help ]] || return 0
  sed -n '1d; /^#/!q; s/^# \?//p' "$root/scripts/${0##*/}"
  exit
}
