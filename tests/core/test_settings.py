import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conform_core.settings import Settings, parse_points


@given(st.lists(st.floats(0, 1)), st.sampled_from([", ", ",", " ", ";", "\r\n", "\u00a0", "\uff0c", " ,\t"]))
def test_points_read_back_with_any_separator(points, separator):
    assert parse_points(" " + separator.join(f"{point:.3f}" for point in points)) == pytest.approx(points, abs=1e-3)


@pytest.mark.parametrize("text", ["early", "0,2", "0; 0,2; 0,4", "20%"])
def test_unreadable_points_are_refused_with_an_example(text):
    with pytest.raises(ValueError, match=r"like 0, 0\.2, 0\.4"):
        parse_points(text)


@pytest.mark.parametrize(
    ("name", "value"),
    [("mode", "slow"), ("strength", math.nan), ("temperature", 0), ("window", 25), ("refine_at", (0, 10, 20))],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name} is .* Set it to"):
        Settings(**{name: value})
