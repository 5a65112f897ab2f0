tensorlite_add_tests(fit accumulation_test.cpp fine_tuning_test.cpp fit_test.cpp
  overwrite_test.cpp state_names_test.cpp)
