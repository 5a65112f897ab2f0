// Reads one CSV file, and prints the processor time and the peak memory as a line of JSON.
#include <sys/resource.h>
#include <tensorlite/data/csv.h>

#include <ctime>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: csv_read FILE\n";
    return 2;
  }
  const std::clock_t start = std::clock();
  const tensorlite::Table table = tensorlite::read_csv(argv[1]);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << R"({"rows": )" << table.rows() << R"(, "seconds": )" << seconds
            << R"(, "peak_bytes": )" << usage.ru_maxrss * 1024 << "}\n";
} catch (const tensorlite::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
