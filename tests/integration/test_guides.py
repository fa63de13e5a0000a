"""The guides that need a real Slurm, a real Kubernetes API server, or the real torch."""

import pytest

from tests.manual.pages import follow
from tests.manual.server_sites import SITES

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("page", SITES)
def test_a_guide_can_be_followed(page, netns, libraries):
    follow(page, SITES[page](page, netns, libraries))
