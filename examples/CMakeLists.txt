tensorlite_add_program(dnn_regressor dnn_regressor.cpp)
tensorlite_add_program(custom_model custom_model.cpp)
tensorlite_add_program(muon muon/main.cpp)

# The speech, image and language programs need libraries that the rest of the project does without.
find_path(TENSORLITE_DIR_OF_CLI_CLI_hpp CLI/CLI.hpp)
find_package(LibLZMA QUIET)
find_package(ZLIB QUIET)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(TENSORLITE_AUDIO QUIET IMPORTED_TARGET sndfile kissfft-float)
endif()

if(NOT TENSORLITE_DIR_OF_CLI_CLI_hpp)
  message(WARNING "Leaving out examples/speech, images, language_model and fine_tune, "
    "which need CLI11 (libcli11-dev on Debian and Ubuntu).")
  return()
endif()
if(TARGET tensorlite_compare)
  tensorlite_add_program(compare_strategies compare_strategies.cpp)
  target_link_libraries(compare_strategies PRIVATE tensorlite_compare)
  tensorlite_use_headers(compare_strategies CLI/CLI.hpp libcli11-dev)
  set_source_files_properties(compare_strategies.cpp PROPERTIES COMPILE_OPTIONS -O0)
  add_dependencies(compare_strategies tensorlite_cli)  # It starts its clusters with that.
endif()

add_library(examples_common STATIC common/flags.cpp common/train.cpp)
target_include_directories(examples_common PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(examples_common PUBLIC tensorlite::tensorlite)
tensorlite_use_headers(examples_common CLI/CLI.hpp libcli11-dev)
tensorlite_warnings(examples_common)
# Parsing the flags takes no time to run, but long to optimise.
set_source_files_properties(common/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)

tensorlite_add_program(fine_tune fine_tune/main.cpp)
target_link_libraries(fine_tune PRIVATE examples_common)

# add_example(NAME LIBRARY SOURCE...): the program NAME, from NAME/main.cpp and a library of the
# other sources, NAME_parts, which the tests use too.
function(add_example name library)
  list(TRANSFORM ARGN PREPEND ${name}/)
  add_library(${name}_parts STATIC ${ARGN})
  target_link_libraries(${name}_parts PUBLIC examples_common ${library})
  tensorlite_warnings(${name}_parts)
  tensorlite_add_program(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE ${name}_parts)
endfunction()

if(TENSORLITE_AUDIO_FOUND)
  add_example(speech PkgConfig::TENSORLITE_AUDIO digits.cpp log_mel.cpp text.cpp wav.cpp)
else()
  message(WARNING "Leaving out examples/speech, which needs pkg-config, libsndfile and KISS FFT "
    "(pkgconf, libsndfile1-dev and libkissfft-dev on Debian and Ubuntu).")
endif()
if(ZLIB_FOUND)
  add_example(images ZLIB::ZLIB fashion.cpp idx.cpp)
else()
  message(WARNING "Leaving out examples/images, which needs zlib "
    "(zlib1g-dev on Debian and Ubuntu).")
endif()
if(LIBLZMA_FOUND)
  add_example(language_model LibLZMA::LibLZMA model.cpp text.cpp)
  tensorlite_use_headers(language_model CLI/CLI.hpp libcli11-dev)
  tensorlite_use_headers(language_model nlohmann/json.hpp nlohmann-json3-dev)
  set_source_files_properties(language_model/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
else()
  message(WARNING "Leaving out examples/language_model, which needs liblzma "
    "(liblzma-dev on Debian and Ubuntu).")
endif()
