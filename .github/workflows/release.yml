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
        # In a container with an older C library than the runner's, so that the binary runs on more systems.
        include:
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm", target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm", target: aarch64-unknown-linux-gnu}
          - {runner: macos-26, container: "", target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      NAME: trimtab-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --profile dist --package trimtab
      - name: Try it, and hold its version to the tag
        run: |
          target/dist/trimtab check policies/manifests
          test "v$(target/dist/trimtab --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
      - name: Pack
        run: |
          mkdir "$NAME"
          cp target/dist/trimtab LICENSE README.md "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"
          if-no-files-found: error

  # The published base image, on each architecture's own processor.
  try-image:
    needs: binary
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: ${{ matrix.target }}
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - name: Build it, and compile the default policies in it
        run: |
          tar -xzf trimtab-*.tar.gz
          sudo scripts/build-image docker-archive:image.tar:localhost/trimtab:try trimtab-*/trimtab
          docker load --input image.tar
          docker run --rm --read-only --network none --volume "$PWD/policies/manifests:/manifests:ro" \
            localhost/trimtab:try check --no-cache /manifests

  publish:
    needs: [check, try-image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - name: Pack the chart, which names the published image
        run: |
          grep --line-regexp "version: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
          grep --line-regexp "appVersion: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
          sed -i "s|^  repository: trimtab$|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" deploy/chart/values.yaml
          helm template deploy/chart | grep --fixed-strings "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          helm package deploy/chart --destination dist
      - name: Publish the image for both architectures
        run: |
          for archive in dist/*-linux-gnu.tar.gz; do tar -xzf "$archive"; done
          sudo buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          sudo scripts/build-image "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" trimtab-*/trimtab
      - name: Publish the chart
        run: |
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          helm push dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the binaries, the chart's file and their checksums
        run: |
          cd dist
          sha256sum -- *.tar.gz *.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
