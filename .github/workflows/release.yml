# Builds a wheel and a bare binary for each platform, tries them, and attaches them to the release of a version tag.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      # crates/driver/pipelines is a link, which Git on Windows would check out as a text file.
      - run: git config --global core.symlinks true
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: auto
          args: --release --out wheels
      - name: Run the main job from the wheel, outside the checkout
        run: |
          python -m pip install wheels/*.whl
          cp examples/models/classifier.onnxtxt "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          surgec -p pipelines/tensorrt.json classifier.onnxtxt --verify
          python -c "import surgec; print(surgec.compile('classifier.onnxtxt', 'tensorrt', verify=True))"
      # The wheel's command starts Python, so the bare binary is a build of its own.
      - name: Build and pack the binary
        run: |
          cargo install --locked --path crates/driver --root bare --no-track
          bare/bin/surgec -p tensorrt examples/models/classifier.onnxtxt -o "$RUNNER_TEMP/out.onnx" --verify
          mkdir dist
          cp wheels/*.whl dist
          cp LICENSE NOTICE bare/bin
          (cd bare/bin && tar -czf "../../dist/surgec-${{ matrix.target }}.tar.gz" *)
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
