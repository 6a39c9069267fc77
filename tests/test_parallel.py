import itertools
import threading
from concurrent.futures import CancelledError

import pytest
from threadpoolctl import threadpool_info

from voxage.parallel import map_over_cores


def test_results_keep_their_order_and_an_endless_input_is_taken_lazily():
    squares = map_over_cores(lambda n: n * n, itertools.count())
    assert list(itertools.islice(squares, 100)) == [n * n for n in range(100)]
    squares.close()


def test_a_nested_call_stays_on_its_thread():
    def threads_used(_):
        return {threading.get_ident(), *map_over_cores(lambda _: threading.get_ident(), range(9))}

    assert [len(each) for each in map_over_cores(threads_used, range(4))] == [1] * 4


def test_abandoning_the_results_stops_the_loops_inside_the_work():
    started, stopped = threading.Event(), threading.Event()

    def work(is_endless):
        try:
            for _ in map_over_cores(
                lambda _: started.set(), itertools.count() if is_endless else []
            ):
                pass
        except CancelledError:
            stopped.set()

    results = map_over_cores(work, [False, True])
    next(results)
    assert started.wait(30)
    results.close()
    assert stopped.wait(30)


def test_overlapping_maps_give_the_blas_threads_back():
    before = threadpool_info()
    first, second = map_over_cores(abs, range(3)), map_over_cores(abs, range(3))
    assert [next(first), next(second), *first, *second] == [0, 0, 1, 2, 1, 2]
    assert threadpool_info() == before


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_over_cores(lambda n: 1 / n, [2, 1, 0]))
