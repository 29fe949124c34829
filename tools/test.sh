#!/usr/bin/env bash
# Installs what is missing, builds with warnings as errors, and runs the linters and all tests.

source "$(dirname "$0")/setup.sh"

install_packages "${build_packages[@]}" \
  catch2 clang-format-22 clang-tidy-22 libstdc++-12-dev-arm64-cross llvm-22-tools python3-venv \
  chromium dpkg-dev file ffmpeg qemu-user

step "Installing Python packages"
venv=$(realpath -m "$build/venv")
if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt "$venv/"
fi
export PATH=$venv/bin:$PATH

step "Building"
configure -DRLX_BUILD_TESTS=ON
build_targets all

# The project's files whose names match, each ended by a NUL.
sources() {
  find . \( -path './build*' -o -path './.*' -o -samefile "$build" \) -prune -o \
    -type f -name "$1" -print0 | sort -z
}

step "clang-format"
{ sources '*.[ch]' && sources '*.cpp'; } | xargs -0 clang-format-22 --dry-run --Werror

step "ruff and mypy"
sources '*.py' | xargs -0 ruff format --check
sources '*.py' | xargs -0 ruff check
sources '*.py' | sed -z '\|^\./tests/|d' | xargs -0 --no-run-if-empty mypy

step "clang-tidy"
{ sources '*.c' && sources '*.cpp'; } |
  xargs -0 -n 1 -P "$(job_count)" clang-tidy-22 -p "$build" --quiet

step "CTest"
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error

step "pytest"
RLX_BUILD_DIR=$build pytest -q --numprocesses "$(job_count)" --dist loadfile

step "All passed"
