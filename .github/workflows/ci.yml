# Runs .ci/run for each change. nightly.yml calls this workflow too.
name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
    inputs:
      all:
        description: Run the slow suites too.
        type: boolean
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.all && 180 || 30 }}
    container:
      image: debian:12
      options: --privileged --init # the tests make network namespaces
    steps:
      - name: Install Python, compilers and git
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends \
            ca-certificates curl bzip2 g++ git make procps python3-dev python3-venv
          git config --global safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run ${{ inputs.all && '--all' || '' }}
