"""Run everything that needs a real NVIDIA GPU in one command, with no network.

    python scripts/gpu_visit.py prepare WHEELS 3.12   # where there is a network
    python scripts/gpu_visit.py run WHEELS RESULTS    # on the GPU's host

The second command installs from WHEELS into a temporary environment, which also sees the host's
own packages, such as cuRAND and PyTorch. It ends within eight minutes, and changes no setting.
"""

from __future__ import annotations

import contextlib
import json
import os
import platform
import signal
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_TEST_TOOLS = ("pytest", "hypothesis")
_PLATFORMS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014", "manylinux1")
# Each step is stopped after so many seconds. Together they stay under eight minutes.
SECONDS = {"install": 45, "nvidia-smi": 15, "report": 45, "survey": 110, "tests": 150, "bench": 100}


def prepare(wheels: str, python_version: str) -> int:
    """Build preflight's wheel, and download the others for that version of Python."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT], check=True)
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in (*_PLATFORMS, "linux")]
    target = [f"--python-version={python_version}", "--only-binary=:all:", *platforms]
    ours = max(Path(wheels).glob("device_preflight-*.whl"), key=os.path.getmtime)
    return subprocess.call([*pip, "download", *target, "--dest", wheels, ours, *_TEST_TOOLS])


def _make_environment(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "host.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "bin" / "python"


def _run_step(name: str, command: list[str | Path], results: Path) -> dict[str, object]:
    started, outcome = time.monotonic(), f"stopped after {SECONDS[name]} s"
    env = {**os.environ, "SURVEY_FOLDER": str(results), "PYTHONUNBUFFERED": "1"}
    with open(results / f"{name}.log", "w") as log:
        try:
            step = subprocess.Popen(
                command, cwd=ROOT, env=env, stdout=log, stderr=log, start_new_session=True
            )
            outcome = f"exit {step.wait(SECONDS[name])}"
        except OSError as error:
            outcome = f"cannot start: {error.strerror}"
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(step.pid, signal.SIGKILL)
    print(f"{name}: {outcome}", flush=True)
    return {"outcome": outcome, "seconds": round(time.monotonic() - started, 1)}


def run(wheels: str, results_folder: str) -> int:
    results = Path(results_folder).resolve()
    results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        python = _make_environment(Path(scratch))
        source = ["--no-index", "--find-links", os.path.abspath(wheels)]
        pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", python, "install"]
        steps: dict[str, list[str | Path]] = {
            "install": [*pip, *source, "--ignore-installed", "device-preflight", *_TEST_TOOLS],
            "nvidia-smi": ["nvidia-smi", "-q", "-x"],
            "report": [python.with_name("preflight"), "--device=all", "--format=json"],
            "survey": [python, "scripts/hardware_survey.py", results / "survey.json"],
            "tests": [python, "-m", "pytest", "-v", "-m", "hardware", "tests/hardware"],
            "bench": [python, "-m", "benchmarks", "gpu"],
        }
        summary = {name: _run_step(name, command, results) for name, command in steps.items()}
    (results / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return int(any(step["outcome"] != "exit 0" for step in summary.values()))


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("prepare", "run"):
        sys.exit(__doc__)
    sys.exit((prepare if sys.argv[1] == "prepare" else run)(*sys.argv[2:]))
