"""Runs a check on plain readings, with no library and no process."""

from types import SimpleNamespace

from preflight import checks
from preflight.runner import plan


def judge(name, reading, *values, **options):
    """The device gives these values in turn for that reading, and then repeats the last."""
    remaining = list(values)

    def read():
        return remaining.pop(0) if remaining[1:] else remaining[0]

    device = SimpleNamespace(sensors=SimpleNamespace(**{reading: read}), **{reading: read})
    return checks.load(name)(device, plan.make_options(options))
