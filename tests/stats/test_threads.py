import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from liftwise.stats.threads import side_by_side, taking_threads


def threads(_=None):
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_the_libraries_get_their_threads_back_even_after_a_failure():
    with threadpool_limits(2):
        with pytest.raises(ZeroDivisionError), taking_threads() as outer, taking_threads() as inner:  # noqa: PT012
            assert (outer, inner) == (2, 2)
            assert side_by_side(threads, range(3)) == [{1}] * 3
            side_by_side(lambda item: 1 / item, range(3))
        assert threads() == {2}
