name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # The runner has no CUDA toolkit, and without one the tests on the simulated driver are left out.
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends nvidia-cuda-toolkit
      - run: .ci/run

  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/release ${{ matrix.arch }}
      - run: scripts/check-release ${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: copyplan-${{ matrix.arch }}
          path: dist/
