# Cross-compiles on the builder's own architecture, since the AWS SDK is too large to build under emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-slim-trixie AS build
ARG TARGETARCH
# Debian drops a package's old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN case "$TARGETARCH" in \
        amd64) target=x86_64-unknown-linux-gnu gcc=gcc-x86-64-linux-gnu ;; \
        arm64) target=aarch64-unknown-linux-gnu gcc=gcc-aarch64-linux-gnu ;; \
        *) echo "TARGETARCH: build for amd64 or arm64, not '$TARGETARCH'" >&2; exit 1 ;; \
    esac \
    && apt-get update \
    && apt-get install --yes --no-install-recommends "$gcc" "libc6-dev-$TARGETARCH-cross" \
    && rm -rf /var/lib/apt/lists/* \
    && rustup target add "$target" \
    && echo "$target" >/rust-target
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_PROFILE_RELEASE_STRIP=symbols
WORKDIR /source
COPY . .
RUN --mount=type=cache,id=dovetail-registry-$TARGETARCH,target=/usr/local/cargo/registry \
    --mount=type=cache,id=dovetail-target-$TARGETARCH,target=/source/target \
    target=$(cat /rust-target) \
    && cargo build --release --locked --bin dovetail --target "$target" \
    && cp "target/$target/release/dovetail" /dovetail

# The builder's release of Debian, cut down to glibc, libgcc and CA roots. It has no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
LABEL org.opencontainers.image.title=Dovetail org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /usr/share/doc/dovetail/LICENSE
COPY --from=build /dovetail /usr/local/bin/dovetail
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/dovetail"]
CMD ["run"]
