"""The script that tests a framework. It runs in the job's interpreter, which may lack preflight.

It replies with the answer of each step. The worker verifies the answers, because NumPy may be
missing here.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any


class WrongDeviceError(Exception):
    """The framework would not run on the requested device."""


class Framework:
    """The test steps, which a subclass implements for its framework. Only one device is visible."""

    module = ""
    lib: Any

    def load(self) -> str:
        self.top = importlib.import_module(self.module)
        return str(getattr(self.top, "__version__", ""))

    def attach(self, vendor: dict[str, Any], seed: int) -> None:
        """Start using the device. `vendor` has the fields of `core.vendors.Framework`."""
        raise NotImplementedError

    def tensor(self, values: Any, dtype: str) -> Any:
        raise NotImplementedError

    def draw(self, distribution: str, count: int) -> Any:
        raise NotImplementedError

    def fuse(self, function: Callable[..., Any]) -> Any:
        raise NotImplementedError

    def summation(self) -> Callable[[Any], Any]:
        """Return a plain function that sums over the first axis. torch 2.3 compiles no method."""
        return lambda tensor: tensor.sum(axis=0)

    def values(self, tensor: Any) -> Any:
        return tensor.reshape(-1).tolist()


class Torch(Framework):
    """PyTorch. It fuses with `torch.compile`."""

    module = "torch"

    def attach(self, vendor: dict[str, Any], seed: int) -> None:
        torch = self.lib = self.top
        kind, build = vendor["device"], vendor["build"]
        if vendor["plugin"]:
            importlib.import_module(vendor["plugin"])
        if build and not getattr(torch.version, build, None):
            raise WrongDeviceError(f"torch {torch.__version__} was built without {build.upper()}")
        if kind != "cpu":
            getattr(torch, kind).init()  # unlike is_available(), this says what is wrong
        self.device = torch.device(kind)
        torch.manual_seed(seed)

    def tensor(self, values: Any, dtype: str) -> Any:
        return self.lib.tensor(values, dtype=getattr(self.lib, dtype), device=self.device)

    def draw(self, distribution: str, count: int) -> Any:
        generator = self.lib.rand if distribution == "uniform" else self.lib.randn
        return generator(count, device=self.device)

    def fuse(self, function: Callable[..., Any]) -> Any:
        return self.lib.compile(function, dynamic=False, fullgraph=True)


class Jax(Framework):
    """JAX. It fuses with `jax.jit`."""

    module = "jax"

    def attach(self, vendor: dict[str, Any], seed: int) -> None:
        jax = self.top
        self.lib = importlib.import_module("jax.numpy")
        if vendor["device"] != "cpu" and jax.default_backend() == "cpu":
            raise WrongDeviceError(f"JAX {jax.__version__} has fallen back to the CPU")
        self.device = jax.devices(vendor["device"])[0]
        self.key = jax.device_put(jax.random.PRNGKey(seed), self.device)

    def tensor(self, values: Any, dtype: str) -> Any:
        numpy = importlib.import_module("numpy")  # which JAX itself needs
        return self.top.device_put(numpy.array(values, dtype), self.device)

    def draw(self, distribution: str, count: int) -> Any:
        return getattr(self.top.random, distribution)(self.key, (count,), "float32")

    def fuse(self, function: Callable[..., Any]) -> Any:
        return self.top.jit(function)


class Cupy(Framework):
    """CuPy. It fuses with `cupy.fuse`."""

    module = "cupy"

    def attach(self, vendor: dict[str, Any], seed: int) -> None:
        self.lib = self.top
        self.lib.cuda.Device(0).use()
        self.seed = seed

    def tensor(self, values: Any, dtype: str) -> Any:
        return self.lib.array(values, dtype)

    def draw(self, distribution: str, count: int) -> Any:
        generator = self.lib.random.RandomState(self.seed)
        return getattr(generator, distribution)(size=count, dtype="float32")

    def fuse(self, function: Callable[..., Any]) -> Any:
        return self.lib.fuse(function)

    def summation(self) -> Callable[[Any], Any]:
        return lambda tensor: self.lib.sum(tensor, axis=0)  # fusion cannot trace `tensor.sum`


class MindSpore(Framework):
    """MindSpore. It fuses with `mindspore.jit`."""

    module = "mindspore"

    def attach(self, vendor: dict[str, Any], seed: int) -> None:
        self.lib = self.top.ops
        target = vendor["device"]
        self.top.set_context(device_target=target, device_id=0)
        if self.top.get_context("device_target") != target:
            raise WrongDeviceError(f"MindSpore {self.top.__version__} does not run on {target}")
        self.top.set_seed(seed % 2**31)

    def tensor(self, values: Any, dtype: str) -> Any:
        return self.top.Tensor(values, getattr(self.top, dtype))

    def draw(self, distribution: str, count: int) -> Any:
        return (self.lib.rand if distribution == "uniform" else self.lib.randn)(count)

    def fuse(self, function: Callable[..., Any]) -> Any:
        return self.top.jit(function, jit_level="O1")  # O1 fuses kernels

    def values(self, tensor: Any) -> Any:
        return tensor.asnumpy().reshape(-1).tolist()


FRAMEWORKS = {kind.module: kind for kind in (Torch, Jax, Cupy, MindSpore)}


def reductions(framework: Framework) -> dict[str, Callable[..., Any]]:
    total, tanh, scale = framework.summation(), framework.lib.tanh, math.sqrt(2 / math.pi)

    def mul_add_sum(x: Any, y: Any) -> Any:
        return total(x * y + x)

    def gelu_sum(x: Any) -> Any:
        return total(0.5 * x * (1 + tanh(scale * (x + 0.044715 * x * x * x))))

    return {"mul_add_sum": mul_add_sum, "gelu_sum": gelu_sum}


def serve(requests: Iterator[dict[str, Any]], reply: Callable[..., None]) -> None:
    request = next(requests)
    framework = FRAMEWORKS[request["framework"]]()

    def step(name: str, work: Callable[..., Any], *arguments: object) -> None:
        reply(step=name)
        reply(**{name: work(*arguments)})

    def double() -> Any:
        return framework.values(framework.tensor(request["values"], "float32") * 2)

    def draw(distribution: str) -> Any:
        return framework.values(framework.draw(distribution, request["draws"]))

    def repeat(case: dict[str, Any], is_fused: bool) -> list[Any]:
        function = reductions(framework)[case["operation"]]
        function = framework.fuse(function) if is_fused else function
        inputs = [framework.tensor(values, case["dtype"]) for values in case["inputs"]]
        return [framework.values(function(*inputs)) for _ in range(request["repeats"])]

    step("import", framework.load)
    step("attach", framework.attach, request["vendor"], request["seed"])
    step("allocate", double)
    for distribution in ("uniform", "normal"):
        step(distribution, draw, distribution)
    for mode in ("unfused", "fused"):
        for case in request["cases"]:
            step(f"{mode} {case['name']}", repeat, case, mode == "fused")
    reply(step="exit")
