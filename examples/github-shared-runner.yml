# Several runners share one host's cards. Each job reserves what it needs, and waits its turn.
# (On a runner that has the host to itself, github-workflow.yml is enough.)
#
# A faulty card is passed over, and named in the job's log. With the history it stays out of use
# until it passes again. For jobs in containers, mount the folder into each of them.
name: tests
on: [push]
env:
  PREFLIGHT_LOCK_DIR: /var/lib/preflight/locks
  PREFLIGHT_HISTORY: /var/lib/preflight/history.db
jobs:
  tests:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      - name: Test
        run: preflight run --count 2 --wait 30m --format github -- pytest
