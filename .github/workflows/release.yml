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
          packaging/build image
          NODEREADY_IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" packaging/build chart
      - name: Replay the recordings on both machines
        run: >-
          tests/replay-emulated target/x86_64-unknown-linux-gnu/release/nodeready
          aarch64 target/aarch64-unknown-linux-gnu/release/nodeready
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
          if-no-files-found: error

  plugin:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, platform: linux-arm64}
          - {runner: macos-15, target: x86_64-apple-darwin, platform: darwin-amd64}
          - {runner: macos-15, target: aarch64-apple-darwin, platform: darwin-arm64}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, platform: windows-amd64, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        env:
          TARGET: ${{ matrix.target }}
          PLATFORM: ${{ matrix.platform }}
          PROGRAM: kubectl-nodeready${{ matrix.suffix }}
        run: |
          [[ $TARGET != *-musl ]] || { sudo apt-get update && sudo apt-get install --yes musl-tools; }
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --locked --release --bin kubectl-nodeready --target "$TARGET"
          cp "target/$TARGET/release/$PROGRAM" .
          tar -czf "kubectl-nodeready-$PLATFORM.tar.gz" "$PROGRAM" LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.platform }}
          path: kubectl-nodeready-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [packages, plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For signing with no key.
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: sigstore/cosign-installer@v3
      - name: Publish and sign the image and the chart
        working-directory: dist
        env:
          TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v} image=ghcr.io/${GITHUB_REPOSITORY,,} charts=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          skopeo copy --all --preserve-digests --digestfile ../digest "oci-archive:nodeready-$version.oci.tar" "docker://$image:$version"
          cosign sign --yes "$image@$(<../digest)"
          helm push "nodeready-$version.tgz" "oci://$charts"
          cosign sign --yes "$charts/nodeready@sha256:$(skopeo inspect --raw "docker://$charts/nodeready:$version" | sha256sum | cut -d' ' -f1)"
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          ../packaging/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" kubectl-nodeready-* >nodeready.yaml
          sha256sum nodeready* kubectl-nodeready-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes nodeready* kubectl-nodeready-* SHA256SUMS
