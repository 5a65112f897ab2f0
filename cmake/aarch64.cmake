# A toolchain file: builds for 64-bit Arm Linux with Debian's cross compiler, and runs the tests
# under qemu-user. TENSORLITE_TARGET_ROOT names a folder in which Arm's libraries are unpacked;
# without it they are the system's own, such as libicu-dev:arm64.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)  # Notes on how GCC passed arguments before version 10.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

if(EXISTS "${TENSORLITE_TARGET_ROOT}")
  list(APPEND CMAKE_PREFIX_PATH ${TENSORLITE_TARGET_ROOT}/usr)
  # ICU's libraries need each other, and a program's run path finds only those that it names.
  list(APPEND CMAKE_CROSSCOMPILING_EMULATOR
    -E LD_LIBRARY_PATH=${TENSORLITE_TARGET_ROOT}/usr/lib/aarch64-linux-gnu)
endif()
