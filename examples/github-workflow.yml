# A setup step. The runner's label and preflight's install are the image's affair.
#
# A failed job leaves its runner in the pool, where failing fast lets it eat the whole queue.
# So install github-runner-hook.sh too, which takes a faulty runner out.
name: tests
on: [push]
jobs:
  tests:
    runs-on: [self-hosted, linux]
    steps:
      - name: Check the accelerators
        run: preflight --format github --wait 2m --timeout 4m
      - uses: actions/checkout@v4
      - name: Test
        shell: bash
        run: pytest 2>&1 | tee tests.log
      - name: Explain a failure
        if: failure() && hashFiles('tests.log') != ''
        run: preflight explain tests.log
