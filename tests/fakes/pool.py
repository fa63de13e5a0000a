"""A pool whose workers are scripted objects, so that the whole supervisor runs with no process."""

import contextlib
import secrets
import threading

from preflight.backends.base.sensors import Labels
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.core.finding import Finding, passed
from preflight.process.ipc import Call
from preflight.process.run_context import RunContext
from preflight.process.worker import WorkerLost
from preflight.runner import plan, session


def stall(call="cuCtxSynchronize", on_device=True, monitoring=False, **more):
    return WorkerLost("overran", Call(call, False, on_device, None, monitoring), 12, **more)


class FakeWorker:
    """It is its own service."""

    def __init__(self, pool, backend):
        self._pool, self._backend, self._ordinal = pool, backend, None
        self.service, self.alive, self.label = self, True, ""
        self.skip_monitoring = threading.Event()

    def _answer(self, name, usual, ordinal=None):
        """`script` has the answers by name, or by (ordinal, name). A list's last one repeats."""
        ordinal, script = self._ordinal if ordinal is None else ordinal, self._pool.script
        self._pool.calls.append((ordinal, name))
        answer = script.get((ordinal, name), script.get(name, usual))
        if isinstance(answer, list):
            answer = answer.pop(0) if answer[1:] else answer[0]
        answer = answer() if callable(answer) else answer
        self.alive = not isinstance(answer, WorkerLost)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self, patient=True):
        self.alive = False
        return self._pool.script.get("kill", True)

    def hints(self):
        return PresenceHints([], False, {}, False, False)

    def missing_environment(self):
        return {}

    def start(self):
        return self._answer("start", Driver(self._pool.counts.get(self._backend, 0), "", {}))

    def identify(self, ordinal):
        key, visible_as = f"{self._pool.name}/{ordinal}", ("VISIBLE", str(ordinal))
        return self._answer("identify", Identity("H100", key=key, visible_as=visible_as), ordinal)

    def attach(self, ordinal, identity):
        self._ordinal = ordinal
        self._answer("attach", None)

    def labels(self):
        return self._answer("labels", Labels(serial="123"))

    def firmware(self):
        return self._answer("firmware", None)

    def in_use(self):
        return self._answer("in_use", False)

    def release(self):
        self._answer("release", None)

    def check_host(self, name, *_):
        usual = Finding("pass", "", in_use=False if name == "free-memory" else None)
        return self._answer(name, usual)

    check_driver = check_device = check_framework = plant = check_host

    def start_opening(self):
        self._answer("start_opening", None)

    def run_on(self, work, ordinals, options):
        return self._answer("copy", passed("").with_metrics(direct=1), tuple(ordinals))


class FakePool(contextlib.ExitStack):
    def __init__(self, script=None, **counts):
        super().__init__()
        self.script, self.counts = script or {}, counts or {"cuda": 1}
        self.context, self.calls, self.name = RunContext(), [], secrets.token_hex(8)

    def spawn(self, label, backend=None):
        return FakeWorker(self, backend)

    def called(self, ordinal=0):
        return [name for each, name in self.calls if each == ordinal]

    def run(self, **given):
        """Return the report of a whole run."""
        options = plan.make_options({"device": list(self.counts), **given})
        with self:
            return session.check_all(self, options).report(options, self.context)


def checks_of(owner):
    return {check.name: check for check in owner.checks}


def problems(owner):
    """As {check: (status, cause)}, of a report or of a device."""
    found = (check for check in owner.checks if check.status not in ("pass", "skip"))
    return {check.name: (check.status, check.cause) for check in found}
