rule_files: [../../examples/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'preflight_device_exit_code{instance="bad", device="cuda:1"}'
        values: 0 5 5 stale 5x60
      - series: 'preflight_device_exit_code{instance="busy", device="cuda:0"}'
        values: 3x64
      - series: 'preflight_exit_code{instance="bad"}'
        values: 0 5 5 1 5x60
      - series: 'preflight_exit_code{instance="caught-running"}'
        values: 0+0x39 1 0+0x24
      - series: 'preflight_last_run_timestamp_seconds{instance="dead"}'
        values: 0+0x64
      - series: 'preflight_last_run_timestamp_seconds{instance="bad"}'
        values: 0+60x64
    alert_rule_test:
      - {eval_time: 0m, alertname: PreflightFaultyDevice, exp_alerts: []}
      - eval_time: 3m # during a run
        alertname: PreflightFaultyDevice
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, device: "cuda:1"}
            exp_annotations: {summary: "cuda:1 on bad is faulty"}
      - eval_time: 45m
        alertname: PreflightNotPassing
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: preflight has not passed on bad for a while}
      - eval_time: 62m
        alertname: PreflightNotRunning
        exp_alerts:
          - exp_labels: {severity: warning, instance: dead}
            exp_annotations: {summary: preflight has not run on dead for an hour}
  - interval: 1m # a faulty card drops out, and so its series ends
    input_series:
      - series: 'preflight_device_exit_code{instance="bad", device="cuda:1"}'
        values: 5x9 stale
      - series: 'preflight_exit_code{instance="bad"}'
        values: 5x9 4x30
      - series: 'preflight_exit_code{instance="busy"}'
        values: 3x40
      - series: 'preflight_problem{instance="full", cause="bad-history"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 9m, alertname: PreflightUnusableHost, exp_alerts: []}
      - {eval_time: 15m, alertname: PreflightFaultyDevice, exp_alerts: []}
      - eval_time: 15m
        alertname: PreflightUnusableHost
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad has lost a device, or has a problem with its driver or set-up"}
      - eval_time: 30m
        alertname: PreflightHistoryUnusable
        exp_alerts:
          - exp_labels: {severity: warning, instance: full, cause: bad-history}
            exp_annotations: {summary: preflight cannot remember faults on full}
  - interval: 1m
    input_series:
      - series: 'preflight_device_unrepaired{instance="n1", device="cuda:1", cause="wrong-result"}'
        values: 1x3 stale
    alert_rule_test:
      - eval_time: 2m
        alertname: PreflightUnrepairedDevice
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "cuda:1", cause: wrong-result}
            exp_annotations: {summary: "cuda:1 on n1 had the fault wrong-result, and is in service with no repair"}
      - {eval_time: 15m, alertname: PreflightUnrepairedDevice, exp_alerts: []}
