"""Add a bundle, or the output of `nvidia-smi -q` (also with `-x`), to the recorded machines."""

import argparse
import gzip
import sys
from pathlib import Path

from preflight.core.causes import EXIT_CODES
from tests.recordings import bundle, nvidia_smi, store

parser = argparse.ArgumentParser("python -m tests.recordings", description=__doc__)
parser.add_argument("file", type=Path, help="a bundle, or the output, plain or gzipped")
parser.add_argument("name", help="what to call the machine")
parser.add_argument("--verdict", choices=EXIT_CODES, help="the right one; a bundle has its own")
parser.add_argument("--shared", action="store_true", help="other jobs were running on it")
parser.add_argument("--may-warn", metavar="CHECK", help="a check whose warning may be right")
parser.add_argument("--source", required=True, help="where the output came from")
parser.add_argument("--licence", required=True)
given = parser.parse_args()
try:
    content = given.file.read_bytes()
    if given.file.suffix == ".zip":
        readings = bundle.parse(given.file)
    else:
        text = (gzip.decompress(content) if given.file.suffix == ".gz" else content).decode()
        readings = store.pack(*nvidia_smi.parse(text))
except (OSError, ValueError) as error:
    sys.exit(f"{given.file}: {error}")
about = {"source": given.source, "licence": given.licence, "vendor": "cuda"}
if given.may_warn:
    about["may_warn"] = given.may_warn
verdict = given.verdict or readings.get("verdict", "healthy")
store.save(given.name, {**about, "in_use": given.shared, **readings, "verdict": verdict})
