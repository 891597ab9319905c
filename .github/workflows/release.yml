name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  engine:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Linux on offer, since a wheel needs the glibc that it was built on.
          - { os: ubuntu-22.04, backend: cpu }
          - { os: ubuntu-22.04, backend: vulkan }
          - { os: ubuntu-22.04, backend: cuda }
          - { os: macos-15, backend: metal }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 330
    env:
      # From the GTX 1000 series to the RTX 5000s. The driver compiles the virtual ones for other cards.
      CUDAARCHS: 61-real;75;86-real;89-real;120a-real
      MACOSX_DEPLOYMENT_TARGET: "14.0"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - run: .ci/build-engine ${{ matrix.backend }} dist
      - name: Run a model on the wheel, with no GPU or toolkit
        run: |
          make setup WHEELS=dist
          .venv/bin/python -m tests.gpu.smoke ${{ matrix.backend }}
      - uses: actions/upload-artifact@v4
        with:
          name: engine-${{ matrix.backend }}
          path: dist/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: engine
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *.whl > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
