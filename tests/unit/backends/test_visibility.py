"""How each driver reads its visibility variable."""

import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.backends.ascend import installation as ascend_setup
from preflight.backends.cuda import installation as nvidia_setup


@pytest.mark.parametrize("setup", [nvidia_setup, ascend_setup])
@given(st.text("0123456789,, -+xGPU") | st.text().filter(lambda text: "\0" not in text))
def test_what_is_read_of_a_visibility_variable_reads_the_same_again(setup, value):
    with mock.patch.dict(os.environ, {setup.VARIABLE: value}):
        entries = setup.read_visibility().entries
        os.environ[setup.VARIABLE] = ",".join(entries)
        assert setup.read_visibility()[2:4] == (entries, None)
