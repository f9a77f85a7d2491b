name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  binary:
    strategy:
      matrix:
        # The oldest Ubuntu, so that the binary runs with an old C library.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: trimtab-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --release --package trimtab
      - name: Try it, and hold its version to the tag
        run: |
          target/release/trimtab check policies/manifests
          test "v$(target/release/trimtab --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
      - name: Pack
        run: |
          mkdir "$NAME"
          cp target/release/trimtab LICENSE README.md "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"
          if-no-files-found: error

  publish:
    needs: [check, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Publish the binaries, the chart and their checksums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package deploy/chart --destination dist
          cd dist
          sha256sum -- *.tar.gz *.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
