# shellcheck shell=bash
# What test-neon and test-avx512 share. They source it from the root of the repository.

say() { echo "${0##*/}: $*" >&2; }
fail() { say "$@" && exit 1; }

# Adds the Debian packages that are missing. It removes none.
need_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  [[ ${SKIP_SETUP:-0} == 0 ]] || return 0
  scripts/setup test
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  say "installing ${missing[*]}"
  "${apt[@]}" update || say "apt-get update failed; trying the package lists as they are"
  "${apt[@]}" install -y --no-remove --no-install-recommends -o DPkg::Lock::Timeout=300 \
    -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null ||
    fail "the installation failed; as root, run: apt-get install ${missing[*]}"
}

# build_module FOLDER [cmake's options]
build_module() {
  cmake -S . -B "$1" -DCMAKE_BUILD_TYPE=Release -DCMAKE_{TARGET,RULE}_MESSAGES=OFF "${@:2}" >/dev/null
  MAKEFLAGS=--no-print-directory cmake --build "$1" --target module --parallel "${JOBS:-$(nproc)}"
}

# run_specs FOLDER ISA [busted's options] [spec files]
run_specs() {
  local argument specs=(spec/ops spec/networks spec/kernels)
  for argument in "${@:3}"; do
    if [[ $argument == spec/* ]]; then specs=(); fi
  done
  # With TYCHO_ISA, a build that lacks the instruction set fails instead of testing another.
  BUILD=$1 TYCHO_ISA=$2 XDG_CACHE_HOME=$1/cache \
    scripts/test --exclude-tags=slow,rss,onnx "${@:3}" "${specs[@]}"
}
