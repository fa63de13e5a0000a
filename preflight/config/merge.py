"""Merges the configuration files with each other, and with the options that were given."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from preflight.checks import REGISTRY, row_of
from preflight.config import files
from preflight.core import limits, values
from preflight.core.errors import UsageError
from preflight.core.options import CONFIG_ROWS, FILE_ROWS, parse_rows
from preflight.core.policy import Override, Policy, Script, Setting, no_policy
from preflight.core.report import host_name
from preflight.host import device_lock

if TYPE_CHECKING:
    from preflight.config.layer import Layer

INLINE = "--setting"
# Each of these options takes the place of a limit, so a project must not get under that either.
_LIMITS_OF_MINIMUMS = {
    "min_free": limits.MIN_FREE_MEMORY,
    "min_disk": limits.MIN_DISK,
    "min_shm": limits.MIN_SHM,
}


class Sources(NamedTuple):
    """The files that were read, from the weakest to the strongest."""

    layers: list[Layer]
    unread_file: str | None = None

    def of_kinds(self, *kinds: str) -> Sources:
        return self._replace(layers=[layer for layer in self.layers if layer.kind in kinds])


def read(given: Mapping[str, object]) -> Sources:
    chosen = parse_rows(CONFIG_ROWS, {k: v for k, v in given.items() if v is not None})
    found, unread = list[files.File](), None
    if chosen["no_config"] and chosen["config"]:
        raise UsageError(
            "--no-config means that no file is read; remove one of the two options", "--config"
        )
    if not chosen["no_config"]:
        found, unread = files.standard_files(with_project=not chosen["no_project_config"])
    if chosen["config"]:
        found.append(files.named_file(chosen["config"]))
    for line in chosen["setting"]:
        found.append(files.File("inline", INLINE, line.encode(errors="surrogateescape")))
    if not found:
        return Sources([], unread)
    from preflight.config import layer

    return Sources(list(map(layer.parse, found)), unread)


@functools.lru_cache(maxsize=256)
def _hosts_in(pattern: str) -> frozenset[str]:
    from preflight.core import host_patterns

    return frozenset(host_patterns.names_in(pattern.lower()))


def is_for_host(entry: Override | Script, host: str) -> bool:
    """Tell whether an entry applies to a host. Its name may be given without its domain."""
    names = {host.lower(), host.lower().partition(".")[0]}
    return entry.hosts is None or not names.isdisjoint(_hosts_in(entry.hosts))


def _not_lower(name: str, asked: Setting, site: Policy) -> Setting | None:
    """Return a project's minimum, with the site's own minimum as its floor."""
    floor = in_file = site.options.get(name, Setting(None, "")).value
    if floor is None and (limit := _LIMITS_OF_MINIMUMS.get(name)) and limit.name in site.limits:
        amount = site.limits[limit.name]
        floor = f"{100 * amount:f}%" if limit.unit == "share" else f"{amount:.0f}B"
    if floor is None or name == "wait":
        return asked
    if asked.value is None:
        return None
    parse = functools.partial(FILE_ROWS[name].kind.parse, name)
    if name not in _LIMITS_OF_MINIMUMS:
        return asked if int(str(parse(asked.value))) > int(str(parse(floor))) else None
    both = [*values.as_list(floor), *values.as_list(asked.value)]
    if parse(both) == parse(floor):
        return None if floor is in_file else asked._replace(value=floor)
    return asked if parse(both) == parse(asked.value) else asked._replace(value=both)


def combine(sources: Sources) -> Policy:
    """Return what the files say for every host. The limits include those set to their defaults."""
    policy = no_policy()._replace(unread_file=sources.unread_file)
    for layer in sources.layers:  # first, since a project must not get under any of them
        policy.limits.update(layer.limits)
    for layer in sources.layers:
        for name, value in layer.options.items():
            setting: Setting | None = Setting(value, layer.file)
            if setting and layer.kind == "project":
                setting = _not_lower(name, setting, policy)
            if setting:
                policy.options[name] = setting
        policy.scripts.update((script.name, script) for script in layer.scripts)
        for entry in layer.overrides:  # a replay command repeats those of the user's file
            same = [each for each in policy.overrides if replace(each, file=entry.file) == entry]
            policy.overrides[:] = [*(each for each in policy.overrides if each not in same), entry]
    return policy


def refuse_unknown_checks(sources: Sources, scripts: Collection[str]) -> None:
    """An override may name the script of another file, so this comes after all files are read."""
    for layer in sources.layers:
        for number, entry in enumerate(layer.overrides, 1):
            place = f"{layer.file}: override {number}"
            is_passed_on = entry.file != layer.file  # its script may be only on another host
            if entry.check not in REGISTRY and entry.check not in scripts and not is_passed_on:
                close = values.nearest(entry.check, [*REGISTRY, *scripts])
                fix = f"did you mean {close}?" if close else "`preflight list` names the checks"
                raise UsageError(f"{place}: {values.usage_error('check', entry.check, fix)}")
            if entry.device and row_of(entry.check).on_host:
                raise UsageError(
                    f"{place}: device: {entry.check} checks the host, not a device; use the key "
                    "`hosts`"
                )
            if entry.cause == "wrong-result" and entry.status != "fail":
                raise UsageError(f"{place}: cause: wrong data cannot be waived; remove this entry")


def _replay_settings(sources: Sources, policy: Policy) -> Iterator[str]:
    """The site's file is read again. A script from a file is not repeated: it may hold a secret."""
    from preflight.config import toml_text

    others = sources.of_kinds("user", "project", "named", "inline")
    options = {n: each.value for n, each in policy.options.items() if each.file != files.SITE_FILE}
    if "history" in policy.options:
        options["history"] = None
    overrides = [each for each in policy.overrides if each.file != files.SITE_FILE]
    scripts = [script for script in policy.scripts.values() if script.file == INLINE]
    return toml_text.settings(options, combine(others).limits, [*overrides, *scripts])


def _inside_job(sources: Sources) -> Sources:
    """A job under `preflight run` has only some of the devices that the host's files speak of."""

    def of_job(layer: Layer) -> Layer:
        kept = {name: v for name, v in layer.options.items() if name not in ("expect", "device")}
        return layer._replace(options=kept) if layer.kind in ("site", "user") else layer

    return sources._replace(layers=list(map(of_job, sources.layers)))


def apply(
    sources: Sources, given: Mapping[str, object], names: Collection[str] = FILE_ROWS
) -> tuple[dict[str, object], Policy]:
    """Return all options, and the policy of this host. `names` are the options that files set."""
    given = {name: value for name, value in given.items() if value is not None}
    sources = _inside_job(sources) if device_lock.inherited_tokens() else sources
    every = combine(sources)
    if not sources.layers:
        return given, every
    refuse_unknown_checks(sources, every.scripts)
    options = {name: setting for name, setting in every.options.items() if name in names}
    merged = {**{n: each.value for n, each in options.items() if each.value is not None}, **given}
    host = str(merged.get("host_name") or host_name()).strip()
    policy = every._replace(
        options=options,
        limits={n: v for n, v in every.limits.items() if v != limits.LIMITS[n].default},
        overrides=[each for each in every.overrides if is_for_host(each, host)],
        for_other_hosts=frozenset(n for n, s in every.scripts.items() if not is_for_host(s, host)),
    )
    with_scripts = (layer.file for layer in sources.of_kinds("named").layers if layer.scripts)
    replay = {"config": next(with_scripts, None), "setting": [*_replay_settings(sources, policy)]}
    return merged, policy._replace(replay=replay)


def load(
    given: Mapping[str, object], names: Collection[str] = FILE_ROWS
) -> tuple[dict[str, object], Policy]:
    return apply(read(given), given, names)
