find_package(benchmark CONFIG REQUIRED)

add_library(benchmark_workloads OBJECT models.cpp workloads.cpp)
target_link_libraries(benchmark_workloads PUBLIC tensorlite::tensorlite)
tensorlite_warnings(benchmark_workloads)

tensorlite_add_program(prefetch_gain prefetch_gain.cpp)
target_link_libraries(prefetch_gain PRIVATE benchmark_workloads)

tensorlite_add_program(core_gain core_gain.cpp)
target_link_libraries(core_gain PRIVATE benchmark_workloads)

tensorlite_add_program(advice advice.cpp)
target_link_libraries(advice PRIVATE benchmark_workloads)

tensorlite_add_program(train_step train_step.cpp)
target_link_libraries(train_step PRIVATE benchmark_workloads)
target_include_directories(train_step PRIVATE ${PROJECT_SOURCE_DIR}/cli)
tensorlite_use_headers(train_step CLI/CLI.hpp libcli11-dev)
target_compile_definitions(train_step PRIVATE TENSORLITE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and this file only calls into code that is.
set_source_files_properties(train_step.cpp PROPERTIES COMPILE_OPTIONS -Og)

tensorlite_add_program(kernels kernels.cpp)
target_link_libraries(kernels PRIVATE benchmark::benchmark_main)

add_executable(peak_flops peak_flops.cpp)
target_compile_features(peak_flops PRIVATE cxx_std_20)
target_compile_options(peak_flops PRIVATE -O2 -ffp-contract=fast)
tensorlite_warnings(peak_flops)

tensorlite_add_program(csv_read csv_read.cpp)
tensorlite_add_program(exchange exchange.cpp)
tensorlite_add_program(imported_step imported_step.cpp)
tensorlite_add_program(one_row one_row.cpp)
