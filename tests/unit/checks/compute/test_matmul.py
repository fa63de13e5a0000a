"""The inputs of the matrix units."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from preflight.backends.base.gemm import encode
from preflight.backends.base.units import UnitResults, Units
from preflight.checks.compute import matmul
from preflight.runner import plan


def test_every_mantissa_bit_of_both_inputs_and_of_the_sums_is_used():
    used = defaultdict(int)

    class Recorder(Units):
        def count(self):
            return 1

        def multiply(self, form, a, b, repeats):
            assert (abs(a) @ abs(b).T).max() <= self.largest_sum(form)
            sums = (a @ b.T).astype(np.float32)
            for name, values in (("a", encode(form, a)), ("b", encode(form, b)), ("sum", sums)):
                bits = values.view(f"u{values.itemsize}")
                used[form, name] |= int(np.bitwise_or.reduce(bits, axis=None))
            return UnitResults(np.zeros(1, int), sums.reshape(1, -1))

    assert (
        matmul.run(SimpleNamespace(units=Recorder()), plan.make_options({"seed": 1})).status
        == "pass"
    )
    for form, mantissa in (("fp16", 0x3FF), ("bf16", 0x7F), ("tf32", 0x7FE000)):
        assert [used[form, name] & mantissa for name in "ab"] == [mantissa] * 2
    assert used["fp16", "sum"] & 0x7FFFFC == 0x7FFFFC
