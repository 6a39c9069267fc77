import itertools
import threading

import pytest

from voxage.parallel import map_over_cores


def test_results_keep_their_order_and_an_endless_input_is_taken_lazily():
    squares = map_over_cores(lambda n: n * n, itertools.count())
    assert list(itertools.islice(squares, 100)) == [n * n for n in range(100)]
    squares.close()


def test_a_nested_call_stays_on_its_thread():
    def threads_used(_):
        return {threading.get_ident(), *map_over_cores(lambda _: threading.get_ident(), range(9))}

    assert [len(each) for each in map_over_cores(threads_used, range(4))] == [1] * 4


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_over_cores(lambda n: 1 / n, [2, 1, 0]))
