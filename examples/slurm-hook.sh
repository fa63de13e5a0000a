#!/bin/sh
# Slurm's prolog, epilog and health check. docs/guides/slurm.md describes it. In slurm.conf:
#   Prolog=/etc/slurm/slurm-hook.sh
#   Epilog=/etc/slurm/slurm-hook.sh
#   HealthCheckProgram=/etc/slurm/slurm-hook.sh
#   HealthCheckInterval=600
#   SchedulerParameters=nohold_on_prolog_fail
#
# To change a setting, set it in preflight.conf, next to this file.
export PATH=/usr/local/bin:/usr/bin:/bin # a hook has none
PREFLIGHT=/opt/preflight/bin/preflight
HISTORY='/var/lib/preflight/{host}.db'
MOST_DRAINS=8          # across the cluster; 0 drains nothing, as for a first roll-out
OPTIONS=               # more options, such as --resume
OFF=/etc/preflight.off # while this file exists, nothing is checked

check() {
    # shellcheck source=/dev/null
    [ ! -r "${0%/*}/preflight.conf" ] || . "${0%/*}/preflight.conf"
    [ ! -e "$OFF" ] || exit 0
    set -f
    # Slurm kills a health check after 60 s.
    # shellcheck disable=SC2086
    "$PREFLIGHT" slurm-hook --no-project-config --timeout 45s --history "$HISTORY" \
        --max-drains "$MOST_DRAINS" $OPTIONS
}

# Slurm drains a node whose prolog or epilog fails. A typing error must not cause that, so the
# settings are read in a subshell, and only one exit code makes this script fail.
output=$(check 2>&1)
code=$?
[ -z "$output" ] || printf '%s\n' "$output" | sed 's/^preflight: //' | logger -t preflight
[ "$code" -ne 5 ] # the node is drained, and Slurm requeues the job
