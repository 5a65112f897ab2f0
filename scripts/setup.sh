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

# Installs what the command needs on one machine, and any further packages named.
install_for_demo() {
  install_packages g++ cmake ninja-build libhwy-dev libfmt-dev libfast-float-dev nlohmann-json3-dev \
    libxxhash-dev libcli11-dev zlib1g-dev libicu-dev libprotozero-dev libdnnl-dev "$@"
}

# The same, with what the cluster strategies need.
install_for_library() {
  install_for_demo libgloo-dev libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc "$@"
}

# The Python packages that the build and the tests use go into build-python. Debian has no
# libparquet, so that comes with pyarrow. It sets parquet_flags and python_flags for CMake.
parquet_flags=() python_flags=()
# shellcheck disable=SC2034 # The scripts that source this one use the flags.
install_python() {
  local home=$PWD/build-python
  local packages=('pyarrow>=21,<28' 'nanobind>=2.5,<4' 'scikit-learn>=1.6,<1.10' pandas polars tqdm pytest)
  if [[ $(cat "$home/installed" 2>/dev/null) != "${packages[*]}" ]]; then
    echo "Installing in build-python: ${packages[*]}" >&2
    python3 -m venv "$home" || return
    "$home/bin/pip" install --quiet --disable-pip-version-check --no-compile \
      --only-binary :all: "${packages[@]}" || return
    echo "${packages[*]}" >"$home/installed"
  fi
  local pyarrow=("$home"/lib/python*/site-packages/pyarrow)
  parquet_flags=(-DTENSORLITE_WITH_PARQUET=ON -DTENSORLITE_PYARROW_DIR="${pyarrow[0]}")
  python_flags=(-DTENSORLITE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$home/bin/python")
}

install_for_everything() {
  install_for_library libgtest-dev libgmock-dev libbenchmark-dev locales python3 \
    pkgconf libsndfile1-dev libkissfft-dev openmpi-bin mpich openssl libdlpack-dev librapidcheck-dev \
    liblzma-dev libeigen3-dev python3-venv python3-dev
  install_python || echo "Going on without the Python package and Parquet." >&2
  # One test runs under a locale with a decimal comma.
  if command -v apt-get >/dev/null && [[ $(locale -a) != *de_DE.utf8* ]]; then
    echo "Installing the locale de_DE.UTF-8" >&2
    as_root localedef -i de_DE -f UTF-8 de_DE.UTF-8
  fi
}

# make_debian SUITE FOLDER: a minimal Debian that reaches the packages as this machine does.
make_debian() {
  as_root debootstrap --variant=minbase --include=ca-certificates "$1" "$2" >/dev/null
  as_root cp -L /etc/resolv.conf /etc/hosts "$2/etc/"
  as_root cp -L /etc/ssl/certs/ca-certificates.crt "$2/usr/local/share/ca-certificates/host.crt"
  as_root chroot "$2" update-ca-certificates >/dev/null 2>&1
}

# in_debian FOLDER COMMAND: runs it in /tensorlite there. The mounts end with the command.
in_debian() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  as_root unshare --mount sh -ec '
    for folder in proc sys dev; do mount --rbind "/$folder" "$0/$folder"; done
    exec chroot "$0" env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
      PIP_CERT=/etc/ssl/certs/ca-certificates.crt sh -c "cd /tensorlite && $1"' "$@"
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
