"""The vendors' error tables."""

from preflight.backends.ascend import errors as ascend
from preflight.backends.cuda import errors as nvidia
from preflight.core.causes import CAUSES


def test_every_vendor_code_has_a_cause_and_a_fix():
    for table in (
        nvidia.DRIVER,
        nvidia.CURAND,
        nvidia.NVML,
        ascend.ACL,
        ascend.DCMI,
        ascend.IN_TEXT,
    ):
        for code in table.values():
            assert (code.fix or CAUSES[code.cause].fix).endswith((".", "DEFAULT"))
            assert code.cause in CAUSES
