# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  else
    sudo "$@"
  fi
}

# Installs those of the given Debian packages that are missing. Elsewhere it lists them.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Install your system's equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  if [[ ${#missing[@]} -eq 0 ]]; then
    return
  fi
  if [[ $EUID -ne 0 ]] && ! command -v sudo >/dev/null; then
    echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
  echo "Installing: ${missing[*]}" >&2
  as_root apt-get -qq update || echo "Going on with the package lists as they are." >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs what the library and the command need, and any further packages named.
install_for_library() {
  install_packages g++ cmake ninja-build libhwy-dev libfmt-dev \
    libfast-float-dev nlohmann-json3-dev libxxhash-dev libcli11-dev libgloo-dev libgrpc++-dev \
    libprotobuf-dev protobuf-compiler-grpc zlib1g-dev libicu-dev libprotozero-dev libdnnl-dev "$@"
}

# Debian has no libparquet, so it comes with Arrow's own Python package, which the tests also write
# their files with. It sets parquet_flags for CMake.
parquet_flags=()
install_parquet() {
  local home=$PWD/build-arrow
  if [[ ! -e $home/installed ]]; then
    echo "Installing pyarrow, for its libparquet, in build-arrow" >&2
    python3 -m venv "$home" || return
    "$home/bin/pip" install --quiet --disable-pip-version-check --no-compile \
      --only-binary :all: 'pyarrow>=21,<28' || return
    touch "$home/installed"
  fi
  local package=("$home"/lib/python*/site-packages/pyarrow)
  # shellcheck disable=SC2034 # The scripts that source this one use it.
  parquet_flags=(-DTENSORLITE_WITH_PARQUET=ON -DTENSORLITE_PYARROW_DIR="${package[0]}")
}

install_for_everything() {
  install_for_library libgtest-dev libgmock-dev libbenchmark-dev locales python3 \
    pkgconf libsndfile1-dev libkissfft-dev openmpi-bin mpich openssl libdlpack-dev librapidcheck-dev \
    liblzma-dev libeigen3-dev python3-venv
  install_parquet || echo "Going on without it: Parquet needs another libparquet." >&2
  # One test runs under a locale with a decimal comma.
  if command -v apt-get >/dev/null && [[ $(locale -a) != *de_DE.utf8* ]]; then
    echo "Installing the locale de_DE.UTF-8" >&2
    as_root localedef -i de_DE -f UTF-8 de_DE.UTF-8
  fi
}

# Has CMake compile through ccache, where that is installed.
use_ccache() {
  if command -v ccache >/dev/null; then
    export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-ccache}
    export CMAKE_CUDA_COMPILER_LAUNCHER=${CMAKE_CUDA_COMPILER_LAUNCHER-ccache}
    export CCACHE_BASEDIR=$PWD
    export CCACHE_SLOPPINESS=pch_defines,time_macros # The tests have a precompiled header.
  fi
}

# configure PRESET [CMAKE_FLAG...]
configure() {
  use_ccache
  cmake --log-level=WARNING --preset "$@" >/dev/null
}

# build PRESET [TARGET...]
build() {
  cmake --build --preset "$1" --parallel "$jobs" ${2:+--target} "${@:2}"
}
