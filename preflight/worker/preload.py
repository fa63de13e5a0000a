"""Imports the checks that nearly every run needs. The fork server does this while it is idle."""

from preflight import checks

for _check in checks.CHECKS.values():
    _is_probe = _check.needs_context and not _check.framework
    if _check.level in ("passive", "quick") and (_is_probe or _check.scope == "host"):
        checks.load(_check.name)
