name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(packaging/build version)"
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install --yes gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static rpm squashfs-tools
          rustup toolchain install stable --profile minimal --target aarch64-unknown-linux-gnu
          rustup default stable
      - name: Compile with the oldest Rust that is supported
        run: |
          oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$oldest" --profile minimal
          cargo "+$oldest" check --locked
      - name: Build
        run: |
          for machine in x86_64 aarch64; do
            for format in deb rpm snap tar opt-tar; do packaging/build "$format" "$machine"; done
          done
      - name: Replay the recordings on both machines
        run: >-
          tests/replay-emulated target/x86_64-unknown-linux-gnu/release/nodeready
          aarch64 target/aarch64-unknown-linux-gnu/release/nodeready
      - name: Write the checksums
        working-directory: target/dist
        run: sha256sum nodeready* > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
          if-no-files-found: error

  publish:
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes nodeready* SHA256SUMS
