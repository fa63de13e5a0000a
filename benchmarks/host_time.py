"""The host's CPU time of `standard` on one GPU, compared with that of an earlier release.

The simulated driver does the work of the GPU in the same process, so its own time is subtracted.
"""

import json
import subprocess
import tempfile

from benchmarks import timing
from tests.fakes.build import ROOT

EARLIER = "261be1d"  # release 0.2.0
# The memory test costs the host nearly nothing, whatever its size, so it covers only 4 GiB.
_MEASURE = """
import json, time
from preflight import checks
from preflight.backends.cuda import backend
from preflight.process import watchdog
from preflight.runner import plan

in_driver, call = 0.0, watchdog.call

def timed_call(name, function, *arguments, **limits):
    def timed(*arguments):
        global in_driver
        started = time.process_time()
        try:
            return function(*arguments)
        finally:
            if name == "cuEventElapsedTime":  # a real GPU would have taken this long
                time.sleep(arguments[0][0] / 1000)
            in_driver += time.process_time() - started
    return call(name, timed, *arguments, **limits)

watchdog.call = timed_call
cuda = backend.create()
cuda.start()
device = cuda.device(0, cuda.identify(0))
device.open()
options, seconds = plan.make_options({"level": "standard", "memory": "4GiB"}), {}
for check in plan.planned(options, "cuda"):
    if check.scope == "device" and check.needs_context:
        run = checks.load(check.name)
        started = time.process_time() - in_driver
        finding = run(device, options)
        seconds[check.name] = time.process_time() - in_driver - started
        assert finding.status in ("pass", "warn"), finding
        assert check.name != "gemm" or finding.metrics["size"] == 4096, finding
print(json.dumps(seconds))
"""


def _seconds(machine, source):
    run = machine.python(_MEASURE, seconds=1800, PYTHONPATH=str(source), OPENBLAS_NUM_THREADS="1")
    assert run.code == 0, run
    return json.loads(run.out)


def host_time():
    """The simulated GEMMs of size 4096 take minutes, so each release runs once."""
    with tempfile.TemporaryDirectory() as earlier, timing.pretend_machine() as machine:
        files = subprocess.check_output(["git", "archive", EARLIER], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=files, check=True)
        machine.nvidia(l2=50 << 20, instant_repeats=1)
        ours, theirs = (_seconds(machine, source) for source in (ROOT, earlier))
    for name in (name for name in ours if name in theirs):
        timing.show_ratio(f"{name}, over {EARLIER}", ours[name], theirs[name])
    what = f"the host's CPU time of all probes, over {EARLIER}"
    timing.show_ratio(what, sum(ours.values()), sum(theirs.values()))


BENCHMARKS = {"host_time": host_time}
