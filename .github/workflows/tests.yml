name: Tests and wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  BUILD_PACKAGES: >-
    cmake ninja-build gcc make python3-dev python3-venv
    libevent-dev libexpat1-dev libjansson-dev libseccomp-dev libsodium-dev libssl-dev libxxhash-dev libyaml-dev zlib1g-dev libcmocka-dev

jobs:
  all-suites:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      # The suites make namespaces and cgroups.
      options: --privileged --init
    steps:
      - run: apt-get update && apt-get install --yes bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # some tests open what earlier commits wrote
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  linux-wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    steps:
      - run: apt-get update && xargs apt-get install --yes git <<<"$BUILD_PACKAGES"
        shell: bash
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the wheel and its bill of materials
        run: |
          python3 -m venv /tmp/venv
          /tmp/venv/bin/pip wheel --wheel-dir dist --config-settings build-dir=/tmp/build .
          deploy/sbom.py /tmp/build >dist/fumehood.cdx.json
      - name: Run code with it
        run: |
          /tmp/venv/bin/pip install dist/*.whl
          /tmp/venv/bin/python -c 'import fumehood; assert fumehood.run("print(42)").stdout == "42\n"'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  client-wheel:
    strategy:
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: python -m pip wheel --wheel-dir dist .
      - run: python -m pip install --no-index --find-links dist fumehood
      - run: python -c "import fumehood"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
