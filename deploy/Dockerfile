# From the top of the checkout: docker build --file deploy/Dockerfile --tag trimtab:0.1.0 .
# Around a binary that is already built, and with nothing to pull if need be: scripts/build-image

# It brings the C library, and the CA roots that HTTP calls trust. This one has no shell.
ARG BASE=gcr.io/distroless/cc-debian13:nonroot
# The stage whose files are laid over the base: `compiled` from the checkout, or `given` as the build's context.
ARG FILES=compiled

# An older C library than the base's, so that more bases will do.
FROM docker.io/library/rust:1.95-bookworm AS compiler
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --profile dist --path host --target-dir /src/target --root /out

FROM scratch AS compiled
COPY --from=compiler /out/bin/trimtab /usr/local/bin/trimtab

FROM scratch AS given
COPY . /

FROM ${FILES} AS files

FROM ${BASE}
COPY --from=files / /
USER 65532:65532
EXPOSE 8081
ENTRYPOINT ["/usr/local/bin/trimtab"]
