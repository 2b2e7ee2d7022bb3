"""Bisection of a failing batch down to the items that cause the failure."""

from hypothesis import given
from hypothesis import strategies as st

from sdfg.linkstage.support.bisection import isolate_failures


@given(st.sets(st.integers(0, 19)), st.booleans())
def test_isolation_drops_exactly_failing_items(failing, names_culprits):
    successes = []

    def process_items(items):
        if failures := failing.intersection(items):
            raise ValueError(min(failures))
        successes.append(items)
        return items

    result, errors = isolate_failures(
        range(20), process_items, lambda error: error.args if names_culprits else ()
    )
    assert errors.keys() == failing
    assert result == successes[-1] == [item for item in range(20) if item not in failing]
