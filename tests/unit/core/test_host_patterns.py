import pytest
from ClusterShell.NodeSet import NodeSet

from preflight.core.errors import UsageError
from preflight.core.host_patterns import expand


@pytest.mark.parametrize("pattern", ["a", "gpu[08-11,20],login1", "r[1-2]n[09-10]-ib", "n[9-11]"])
def test_clustershell_finds_the_same_hosts(pattern):
    assert sorted(expand("--nodes", pattern)) == sorted(NodeSet(pattern))


def test_the_order_is_kept_since_it_gives_the_ranks():
    assert expand("--nodes", "z,n[3,1-2]") == ["z", "n3", "n1", "n2"]


@pytest.mark.parametrize("pattern", ["", ",", "n[2-1]", "n[1", "a!b", "$(x)", "n[1-999999]"])
def test_anything_else_is_refused(pattern):
    with pytest.raises(UsageError):
        expand("--nodes", pattern)
