FROM debian:bookworm-slim AS build
# Debian's stable packages change only for security, so their versions are left open.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential ca-certificates python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src

# llama.cpp is built for any x86-64 CPU with AVX2, or any 64-bit Arm one, and not for the builder's.
# It takes minutes, so it has a layer of its own.
ARG CMAKE_ARGS=-DGGML_NATIVE=OFF
COPY scripts/llama_cpp.cmake scripts/
RUN CMAKE_BUILD_PARALLEL_LEVEL="$(nproc)" SKBUILD_CMAKE_DEFINE=CMAKE_PROJECT_INCLUDE=/src/scripts/llama_cpp.cmake \
    pip install --no-deps llama-cpp-python==0.3.38
COPY . .
RUN pip install .

FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgomp1 python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home gateway \
    && install --directory --owner gateway --mode 700 /models /data
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH HF_HOME=/models/hub XDG_CACHE_HOME=/models/cache GATEWAY_DATA_DIR=/data
USER 10001
# A models.json here is served in place of the shipped one.
WORKDIR /config
VOLUME /models /data
EXPOSE 8000
# A preloaded model may first have to be downloaded.
HEALTHCHECK --start-period=30m \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health', timeout=5)"]
ENTRYPOINT ["gateway"]
CMD ["serve", "--host", "0.0.0.0"]
