tensorlite_add_tests(job job_test.cpp)

add_executable(openmp_host openmp_host.cpp)
target_link_libraries(openmp_host PRIVATE tensorlite_test_options gomp)
add_test(NAME job.openmp_host COMMAND openmp_host)
set_tests_properties(job.openmp_host PROPERTIES LABELS job ENVIRONMENT OMP_PROC_BIND=true)
