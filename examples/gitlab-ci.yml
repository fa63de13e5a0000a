# Exit 3 is a busy device, which is worth a retry. The retry may land on the same runner.
#
# A faulty runner (exit 5) leaves the pool by pausing itself. PAUSE_TOKEN is a masked variable
# that holds a token with the manage_runner scope.
tests:
  tags: [gpu]
  before_script:
    - code=0; preflight --wait 2m --timeout 4m --report junit=preflight.xml || code=$?
    - |
      if [ "$code" -eq 5 ]; then
        curl --silent --request PUT --header "PRIVATE-TOKEN: $PAUSE_TOKEN" \
          --form paused=true "$CI_API_V4_URL/runners/$CI_RUNNER_ID" || true
      fi
    - '[ "$code" -eq 0 ] || exit "$code"'
  script:
    - pytest
  retry:
    max: 2
    exit_codes: [3]
  artifacts:
    when: always
    reports:
      junit: preflight.xml
