ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# The base holds the C library and the public certificate authorities, which object stores need.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian12:nonroot

# The compiler runs on the builder's own processor, since an emulated one would take hours.
FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN set -eu; \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "policyjob builds for amd64 and arm64, and not for $TARGETARCH" >&2; exit 1 ;; \
    esac; \
    target=$cpu-unknown-linux-gnu; \
    if [ "$cpu" != "$(uname -m)" ]; then \
      apt-get update; \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
      rustup target add "$target"; \
    fi; \
    cargo build --release --locked --bin policyjob --target "$target" \
      --config "target.$target.linker='$cpu-linux-gnu-gcc'"; \
    cp "target/$target/release/policyjob" /policyjob

FROM ${BASE_IMAGE}
COPY --from=build /policyjob /usr/local/bin/policyjob
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/policyjob"]
