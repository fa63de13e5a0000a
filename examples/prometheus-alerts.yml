# While a run is going its file says `error`, so the rules look back over a few minutes.
# Route the critical alerts to whatever takes a host out of your pool.
groups:
  - name: preflight
    rules:
      - alert: PreflightFaultyDevice
        expr: max_over_time(preflight_device_exit_code[5m]) == 5
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is faulty"
      # A device that is gone has no series of its own. Neither has any device if the driver is dead.
      - alert: PreflightUnusableHost
        expr: >-
          max_over_time(preflight_exit_code[5m]) >= 4
          unless on (instance) max_over_time(preflight_device_exit_code[5m]) == 5
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost a device, or has a problem with its driver or set-up"
      # An intermittent fault can pass the next check, even before Prometheus has seen the failure.
      - alert: PreflightUnrepairedDevice
        expr: max_over_time(preflight_device_unrepaired[5m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} had the fault {{ $labels.cause }}, and is in service with no repair"
      - alert: PreflightHistoryUnusable
        expr: max_over_time(preflight_problem{cause="bad-history"}[5m])
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "preflight cannot remember faults on {{ $labels.instance }}"
      - alert: PreflightNotPassing
        expr: min_over_time(preflight_exit_code[20m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "preflight has not passed on {{ $labels.instance }} for a while"
      - alert: PreflightNotRunning
        expr: time() - preflight_last_run_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "preflight has not run on {{ $labels.instance }} for an hour"
