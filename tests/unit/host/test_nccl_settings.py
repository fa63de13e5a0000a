"""NCCL_IB_HCA, as NCCL reads it."""

import pytest

from preflight.host import nccl_settings
from preflight.host.nccl_settings import PortFilter

PORTS = [("mlx5_1", 1), ("mlx5_1", 2), ("mlx5_10", 1), ("mlx4_0", 1)]


@pytest.mark.parametrize(
    ("value", "selected"),
    [
        ("", "1111"),
        ("mlx5", "1110"),
        ("mlx5_1", "1110"),
        ("=mlx5_1", "1100"),
        ("=mlx5_1:2,mlx4_0", "0101"),
        ("mlx5_1:1:0:1,,", "1010"),
        ("^mlx5_1", "0001"),
        ("^=mlx5_1:1,mlx4_0", "0110"),
        ("=mlx5", "0000"),
    ],
)
def test_the_ports_that_a_list_selects(value, selected):
    assert "".join(str(int(PortFilter(value).selects(*port))) for port in PORTS) == selected


def test_the_environment_wins_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "nccl.conf").write_text("# a comment\r\nNCCL_IB_HCA==mlx5_0\r\n")
    monkeypatch.setenv("NCCL_CONF_FILE", str(tmp_path / "nccl.conf"))
    monkeypatch.delenv("NCCL_IB_HCA", raising=False)
    assert nccl_settings.setting("NCCL_IB_HCA") == "=mlx5_0"
    monkeypatch.setenv("NCCL_IB_HCA", "mlx4")
    assert nccl_settings.setting("NCCL_IB_HCA") == "mlx4"
