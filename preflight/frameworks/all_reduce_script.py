"""One rank of a checked all-reduce, on one device. It runs in the job's interpreter.

Rank r contributes G(r + 1) - G(r), where G(k) is a matrix of integers that is seeded by k.
So the sum over n ranks is G(n) - G(0): every rank can compare every value, at a cost that does not
grow with n. The numbers are small enough for any order of additions to be exact.
"""

from __future__ import annotations

import datetime
import importlib
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

_COLUMNS, _STRIP_ROWS = 8192, 256
# The type of each pass, and how many bits it holds exactly. The first pass is not timed, since it
# makes the connections.
_PASSES = [("float32", 24), ("int32", 31)] * 3
_NEVER = datetime.timedelta(days=1)  # the supervisor has the deadline


class WrongDeviceError(Exception):
    """This build of torch cannot run an all-reduce on these devices."""


def terms(seed: str, index: int, count: int, limit: int) -> list[int]:
    """Return the terms of G(index). Python's generator is the same on every host."""
    generator = random.Random(f"{seed} {index}")
    return [int(generator.random() * limit) for _ in range(count)]


class Difference:
    """G(high) - G(low). Each value of G is the sum of a term for its row and one for its column."""

    def __init__(self, torch: Any, seed: str, rows: int, limit: int, low: int, high: int) -> None:
        first, last = (terms(seed, k, rows + _COLUMNS, limit) for k in (low, high))
        both = torch.tensor(last) - torch.tensor(first)
        self._rows, self._columns = both[:rows, None], both[None, rows:]

    def on(self, device: str, dtype: Any, rows: slice = slice(None)) -> Any:
        """Compute these rows of the matrix on a device."""
        return self._rows[rows].to(dtype).to(device) + self._columns.to(dtype).to(device)


def _mismatch(result: Any, expected: Difference) -> str | None:
    """Compare every value on the host, a strip at a time."""
    count, first = 0, ""
    for start in range(0, len(result), _STRIP_ROWS):
        rows = slice(start, start + _STRIP_ROWS)
        got, wanted = result[rows].cpu(), expected.on("cpu", result.dtype, rows)
        if not got.equal(wanted):
            got, wanted = got.flatten(), wanted.flatten()
            wrong = (got != wanted).nonzero()
            count, at = count + len(wrong), int(wrong[0])
            values = f"{got[at].item()} in place of {wanted[at].item()}"
            first = first or f"the first at index {start * _COLUMNS + at}: {values}"
    return f"{count} of {result.numel()} sums were wrong, {first}" if count else None


class Rank:
    """A device, which takes part in one all-reduce after another."""

    def __init__(self, setup: dict[str, Any], reply: Callable[..., None]) -> None:
        self._setup = setup
        self._reply = reply
        self._stores: dict[object, Any] = {}
        for name in setup["job_variables"]:
            os.environ.pop(name, None)
        self._log, self._log_path = setup["log"], f"/proc/self/fd/{setup['log_file']}"
        if self._log:
            os.environ.update(self._log["environment"])
            os.environ[self._log["file_variable"]] = self._log_path
        self.torch = importlib.import_module("torch")
        reply(version=self.torch.__version__)
        self._distributed = importlib.import_module("torch.distributed")
        self.torch.set_num_threads(1)
        reply(step="attach")
        self._attach(setup["vendor"], setup["ordinal"])

    def _attach(self, vendor: dict[str, Any], ordinal: int) -> None:
        """Start using the device. `vendor` has the fields of `core.vendors.Framework`."""
        torch, version = self.torch, self.torch.__version__
        kind, build = vendor["device"], vendor["build"]
        if vendor["plugin"]:
            importlib.import_module(vendor["plugin"])
        if build and not getattr(torch.version, build, None):
            raise WrongDeviceError(f"torch {version} was built without {build.upper()}")
        if not self._distributed.is_available():
            raise WrongDeviceError(f"torch {version} was built without torch.distributed")
        self._device = "cpu" if kind == "cpu" else f"{kind}:{ordinal}"
        self._input_device = "cpu" if vendor["compiles_operators"] else self._device
        self._synchronize = (lambda: None) if kind == "cpu" else getattr(torch, kind).synchronize
        if kind != "cpu":
            getattr(torch, kind).set_device(ordinal)
        torch.ones(1).to(self._device)

    def _store(self, address: list[Any] | None) -> Any:
        """Return the store. The ranks of a single host use a file, so that no port is opened."""
        distributed, key = self._distributed, str(address)
        if key not in self._stores:
            self._stores[key] = (
                distributed.TCPStore(*address, is_master=False, timeout=_NEVER)
                if address
                else distributed.FileStore(f"/proc/self/fd/{self._setup['store']}", -1)
            )
        return self._stores[key]

    def _barrier(self) -> None:
        self._distributed.all_reduce(self.torch.zeros(1).to(self._device))
        self._synchronize()

    def _last_logged(self, field: str) -> str | None:
        """Find the last log line with the prefix in this field. Return the text after it."""
        if not self._log:
            return None
        with open(self._log_path, errors="replace") as log:
            found = re.findall(f"{re.escape(self._log[field])} (.+)", log.read())
        return found[-1] if found else None

    def last_warning(self) -> str | None:
        warning = self._last_logged("warning_prefix")
        return f"{self._log['warning_prefix']} {warning}" if warning else None

    def all_reduce(self, request: dict[str, Any]) -> None:
        """Report each result as soon as it is known, since any later call may hang."""
        torch, distributed = self.torch, self._distributed
        rank, size, rows = request["rank"], request["size"], self._setup["bytes"] // 4 // _COLUMNS
        self._reply(step="joining the group")
        os.environ.update(request["environment"])  # the library reads these for each new group
        store = distributed.PrefixStore(request["name"], self._store(request["address"]))
        place = {"store": store, "rank": rank, "world_size": size, "timeout": _NEVER}
        distributed.init_process_group(self._setup["library"], **place)
        self._barrier()
        self._reply(step="summing")
        seconds, wrong = [], None
        for index, (dtype, bits) in enumerate(_PASSES):
            inputs = (torch, f"{request['seed']} {index}", rows, 2 ** (bits - 1) // size)
            contribution = Difference(*inputs, rank, rank + 1)
            data = contribution.on(self._input_device, getattr(torch, dtype)).to(self._device)
            self._barrier()
            started = time.perf_counter()
            distributed.all_reduce(data)
            self._synchronize()
            seconds.append(time.perf_counter() - started)
            self._barrier()  # so that comparing cannot slow down a rank that is still being timed
            if not wrong and (wrong := _mismatch(data, Difference(*inputs, 0, size))):
                self._reply(wrong=f"in {dtype}, {wrong}")
        self._reply(seconds=seconds[1:], network=self._last_logged("network_prefix"))
        self._reply(step="leaving the group")
        self._barrier()
        distributed.destroy_process_group()
        self._reply(left=True)


def serve(requests: Iterator[dict[str, Any]], reply: Callable[..., None]) -> None:
    rank = Rank(next(requests), reply)
    reply(ready=True)
    for request in requests:
        try:
            rank.all_reduce(request)
        except RuntimeError as error:
            if warning := rank.last_warning():  # it has more detail than torch's message
                raise RuntimeError(f"{warning}\n{error}") from None
            raise
