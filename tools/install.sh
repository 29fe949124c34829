#!/usr/bin/env bash
# Installs what the build is missing, builds without the tests, and installs rlxc, rlx and the SDK.
#
#   tools/install.sh [PREFIX]    PREFIX is ~/.local by default

prefix=$(realpath -m "${1:-$HOME/.local}")
source "$(dirname "$0")/setup.sh"

install_packages "${build_packages[@]}"

step "Building"
# A folder that is already set up keeps its options.
[[ -f $build/build.ninja ]] || configure -DRLX_BUILD_TESTS=OFF
build_targets sdk

step "Installing into $prefix"
cmake --install "$build" --prefix "$prefix" --strip >/dev/null
printf '\nThe programs are in %s/bin. For find_package(rlx): -DCMAKE_PREFIX_PATH=%s\n' \
  "$prefix" "$prefix" >&2
