"""The pattern search is held to Python's own matching, over every short name."""

from fnmatch import fnmatchcase
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectionbot.policies.patterns import PatternIndex, common_name, common_names, matches_any

NAMES = ["".join(letters) for length in range(1, 6) for letters in product("abc", repeat=length)]
pieces = st.sampled_from(["a", "b", "*", "*", "?", "[ab]", "[!a]", "[b-c]"])
patterns = st.lists(pieces, min_size=1, max_size=4).map("".join)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.text("ab*?[]!-", min_size=1, max_size=6), st.text("ab[]!-", max_size=4))
def test_matching_is_that_of_fnmatch(pattern, name):
    assert matches_any(name, [pattern]) == fnmatchcase(name, pattern)


@seeded
@given(patterns, patterns)
def test_a_common_name_is_found_exactly_when_there_is_one(one, other):
    if name := common_name((one,), (other,)):
        assert fnmatchcase(name, one) and fnmatchcase(name, other)
        assert PatternIndex([[one], [other]]).near([one]) == 0b11
    else:
        assert not [name for name in NAMES if fnmatchcase(name, one) and fnmatchcase(name, other)]


@seeded
@given(patterns, patterns)
def test_a_name_outside_another_pattern_is_found_exactly_when_there_is_one(one, other):
    if name := next((name for name, rivals in common_names([[one]], [[other]]) if not rivals), None):
        assert fnmatchcase(name, one) and not fnmatchcase(name, other)
    else:
        assert not [name for name in NAMES if fnmatchcase(name, one) and not fnmatchcase(name, other)]


@pytest.mark.parametrize(
    ("one", "other", "name"),
    [
        ("payments_*", "*_prod", "payments_x_prod"),
        ("*_eu_*", "*_us_*", "_eu__us_"),
        ("team_[a-m]*", "team_[k-z]*", "team_k"),
        ("team_[a-m]*", "team_[n-z]*", None),
        ("*_prod", "*_staging", None),
        ("a??", "?b", None),
        ("z\u00fcrich*", "zu\u0308rich", "z\u00fcrich"),
    ],
)
def test_example_names(one, other, name):
    assert common_name((one,), (other,)) == name
