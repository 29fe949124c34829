#!/usr/bin/env bash
# Takes a fresh Debian 12 machine to a first answer: installs what is missing, builds, downloads a
# small model, compiles it and runs it.
#
#   tools/quickstart.sh [PROMPT]

source "$(dirname "$0")/setup.sh"

model=HuggingFaceTB/SmolLM2-135M-Instruct
plan=$build/smollm2.rlx
prompt=${1:-What is the capital of France?}

install_packages "${build_packages[@]}"

step "Building rlxc and rlx"
# A folder that is already set up keeps its options.
[[ -f $build/build.ninja ]] || configure -DRLX_BUILD_TESTS=OFF
build_targets rlxc rlx

step "Compiling $model"
"$build/bin/rlxc" compile "$model" -o "$plan"

step "Asking: $prompt"
"$build/bin/rlx" run --temperature 0 --max-tokens 200 --stats "$plan" -- "$prompt"

printf '\nTo chat: %s run %s\n' "$build/bin/rlx" "$plan" >&2
