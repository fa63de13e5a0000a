"""Check that the host's own memory has had no error that could not be corrected."""

import glob
import os

from preflight.core import text
from preflight.core.finding import Finding, passed, skipped, warned
from preflight.core.options import Options
from preflight.host.procfs import read

_CONTROLLERS = "/sys/devices/system/edac/mc"
_FIX = "Replace that memory module (DIMM). The kernel kills a job that uses the bad memory."


def _counts(pattern: str) -> dict[str, int]:
    """Return the number in each file, by the file's folder."""
    values = {os.path.dirname(path): read(path) for path in sorted(glob.glob(pattern))}
    return {folder: int(value) for folder, value in values.items() if value.isdecimal()}


def run(options: Options) -> Finding:
    controllers = _counts(f"{_CONTROLLERS}/mc*/ue_count")
    if not controllers:
        return skipped("the kernel does not count this host's memory errors (EDAC)")
    metrics = {"uncorrected_total": (total := sum(controllers.values()))}
    if not total:
        return passed("no uncorrected error since the host started").with_metrics(**metrics)
    modules = _counts(f"{_CONTROLLERS}/mc*/*/dimm_ue_count")
    places = [read(f"{folder}/dimm_label") for folder, count in modules.items() if count]
    places = list(filter(None, places)) or [
        os.path.basename(f) for f, n in controllers.items() if n
    ]
    summary = f"{text.pluralize(total, 'uncorrected memory error')} since the host started"
    return warned("degraded", f"{summary}, in {text.truncated_list(places)}", _FIX, metrics=metrics)
