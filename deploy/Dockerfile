# The `tensorlite` command for CPUs, with both cluster strategies. From the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t tensorlite .
#   docker run --rm --user "$(id -u)" -v "$PWD:/work" tensorlite launch --workers 2 --ps 1 -- \
#     tensorlite train data/diamonds.csv --target price

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/setup.sh scripts/
RUN ["bash", "-c", "source scripts/setup.sh && install_for_library"]
COPY . .
RUN cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
      -DTENSORLITE_WITH_CLUSTER=ON -DTENSORLITE_WITH_CUDA=OFF \
      -DTENSORLITE_BUILD_EXAMPLES=OFF -DTENSORLITE_BUILD_BENCHMARKS=OFF -DTENSORLITE_BUILD_TESTS=OFF \
    && cmake --build build --target tensorlite_cli

FROM debian:12-slim
# Debian's security updates replace old versions, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgloo0 libgrpc++1.51 \
       libicu72 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/build/bin/tensorlite /usr/local/bin/
WORKDIR /work
USER 1000
ENTRYPOINT ["tensorlite"]
CMD ["--help"]
