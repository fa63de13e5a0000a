# Runs `.ci/run --all` every night.
name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  all:
    uses: ./.github/workflows/ci.yml
    with:
      all: true
