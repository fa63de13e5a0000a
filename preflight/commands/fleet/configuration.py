"""Divides the configuration between `fleet` and the hosts, which read their own files too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from preflight.checks import COMPARISONS_OF_HOSTS
from preflight.config import merge as config
from preflight.config import toml_text
from preflight.core.errors import UsageError
from preflight.core.policy import Override, Policy, Script
from preflight.core.report import Report

_KEPT_HERE = ("baseline", "host_name")
_ADDED_HERE = {row.name for row in COMPARISONS_OF_HOSTS}


class Configuration:
    """`given` has the flags and variables, on top of the options in `--config` and `--setting`."""

    def __init__(self, typed: Mapping[str, object]) -> None:
        sources = config.read({**typed, "no_project_config": True})
        if sources.unread_file:
            raise UsageError(
                f"{sources.unread_file}: its file system did not respond; pass --no-config"
            )
        self._local = config.combine(sources.of_kinds("site", "user"))
        self._named = config.combine(sources.of_kinds("named", "inline"))
        self.names_in_settings = list(config.combine(sources.of_kinds("inline")).options)
        # The hosts' options are validated with this, before any host starts.
        self.policy = self._named._replace(scripts={**self._local.scripts, **self._named.scripts})
        config.refuse_unknown_checks(sources, self.policy.scripts)
        options = self._named.options
        in_files = {name: each.value for name, each in options.items() if each.value is not None}
        self.typed = {n: value for n, value in typed.items() if n not in ("config", "setting")}
        self.given = {**in_files, **self.typed}

    def settings(self) -> list[str]:
        """Return `--config` as values of `--setting`, since the hosts may not have that file."""
        named = self._named
        options = {n: each.value for n, each in named.options.items() if n not in _KEPT_HERE}
        entries: list[Override | Script] = [*named.overrides, *named.scripts.values()]
        return list(toml_text.settings(options, named.limits, entries))

    def for_comparison(self, report: Report) -> Report:
        """Give a report the limits and overrides under which it is compared with other hosts.

        A host has judged its own findings, so only the overrides of `fleet`'s findings are added.
        """

        def added(policy: Policy) -> list[Override]:
            own = (each for each in policy.overrides if each.check in _ADDED_HERE)
            for_host = (each for each in own if config.is_for_host(each, report.host))
            return [each for each in for_host if each not in report.overrides]

        limits = {**self._local.limits, **report.limits, **self._named.limits}
        overrides = (*added(self._local), *report.overrides, *added(self._named))
        return replace(report, limits=limits, overrides=overrides)
