# `mkdocs serve` shows the manual. docs/project/development.md says how it is tested.
site_name: preflight
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/site_hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /examples/
theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.sections, search.highlight]
extra_css: [site.css]
plugins:
  - search: {separator: '[\s\-,:()"]+'}
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub
nav:
  - Home: README.md
  - Install: install.md
  - First steps: first-steps.md
  - Glossary: glossary.md
  - 中文: README.zh-CN.md
  - Guides:
      - A CI job: guides/ci.md
      - A shared runner and pytest: guides/shared-runner.md
      - A training job: guides/training-job.md
      - cron and monitoring: guides/monitoring.md
      - Slurm: guides/slurm.md
      - Kubernetes: guides/kubernetes.md
      - A rented machine or new nodes: guides/new-machines.md
      - The network between hosts: guides/network.md
      - CUDA is not available: guides/cuda-not-available.md
      - A flaky test or a NaN: guides/flaky-test.md
      - A failed job's logs: guides/failed-job.md
      - A repair ticket (RMA): guides/repair-ticket.md
      - Site policy: guides/site-policy.md
  - Reference:
      - Commands: reference/commands.md
      - Options: reference/options.md
      - Exit codes: reference/exit-codes.md
      - Checks: reference/checks.md
      - Causes: reference/causes.md
      - Limits and metrics: reference/limits.md
      - Formats: reference/formats.md
      - Python API: reference/python.md
      - Configuration: reference/configuration.md
      - AMD GPUs: reference/amd.md
      - Speed: reference/speed.md
      - Reservations: reference/reservations.md
      - pytest plug-in: reference/pytest.md
      - History: reference/history.md
      - Bundles: reference/bundle.md
      - Fleet: reference/fleet.md
      - Cluster: reference/cluster.md
      - Compare: reference/compare.md
      - Explain: reference/explain.md
      - Slurm hook: reference/slurm-hook.md
      - Helm chart: reference/helm-chart.md
      - Example files: reference/examples.md
  - Project:
      - Reliability: project/trust.md
      - Benchmarks: project/benchmarks.md
      - Other tools: project/other-tools.md
      - Architecture: project/architecture.md
      - Development: project/development.md
      - Contributing: CONTRIBUTING.md
      - Changelog: CHANGELOG.md
