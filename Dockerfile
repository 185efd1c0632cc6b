ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# The base holds the C library and the public certificate authorities, which object stores need.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin policyjob

FROM ${BASE_IMAGE}
COPY --from=build /src/target/release/policyjob /usr/local/bin/policyjob
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/policyjob"]
