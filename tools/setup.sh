# shellcheck shell=bash
# What quickstart.sh and test.sh share. They source it; it leaves them at the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build=${RLX_BUILD_DIR:-build}

build_packages=(
  ca-certificates ccache clang-22 cmake flatbuffers-compiler g++ libboost1.81-dev libcli11-dev
  libcurl4-openssl-dev libexif-dev libflatbuffers-dev libfmt-dev libjpeg-dev libkissfft-dev
  liblcms2-dev liblld-22-dev libmlir-22-dev libmpg123-dev libogg-dev libpcre2-dev libpng-dev
  libsndfile1-dev libsoxr-dev libutf8proc-dev libwebp-dev libxxhash-dev libzstd-dev lld-22
  llvm-22-dev mlir-22-tools ninja-build nlohmann-json3-dev pkg-config zlib1g-dev
)

step() {
  printf '\n== %s (at %d s)\n' "$1" "$SECONDS" >&2
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "error: this script needs Debian's apt. Elsewhere, install the likes of these packages" \
      "and build with CMake: $*" >&2
    exit 1
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  step "Installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # A source that has nothing to do with these packages may fail; installing is what must work.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

# Configures with the given CMake options.
configure() {
  cmake -S . -B "$build" -G Ninja --log-level=WARNING "$@" >&2
}

# How many files can be compiled at once. One that includes MLIR takes up to 1.5 GB.
job_count() {
  awk -v cores="$(nproc)" '/^MemAvailable/ {
    fit = int($2 / 1500000); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo
}

# Builds the given targets.
build_targets() {
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" --target "$@" >&2
}
