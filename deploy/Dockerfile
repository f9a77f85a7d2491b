# From the top of the checkout: docker build --file deploy/Dockerfile --tag trimtab:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --path host --target-dir /src/target --root /out

# The same Debian release, for its C library, and the root certificates that HTTP calls trust. It has no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/trimtab /usr/local/bin/trimtab
USER 65532:65532
EXPOSE 8081
ENTRYPOINT ["/usr/local/bin/trimtab"]
