import random

import pytest

from setpoint._controller.queue import Descending, Queue, RankedQueue


@pytest.mark.parametrize("seed", range(30))
def test_each_key_comes_out_once_and_none_before_a_higher_priority(seed):
    chance, queue, waiting = random.Random(seed), RankedQueue(), {}
    for key in range(20):
        waiting[key] = chance.randrange(3)
        queue.add(key, Descending(waiting[key]), backlog=True)
    for _ in range(1500):
        key, roll = chance.randrange(40), chance.random()
        if roll < 0.6:
            waiting[key] = chance.randrange(3)
            queue.add(key, Descending(waiting[key]))
        elif roll < 0.7:
            waiting.pop(key, None)
            queue.discard(key)
        elif (popped := queue.pop()) is None:
            assert not waiting
        else:
            assert waiting.pop(popped) >= max(waiting.values(), default=0)
        assert len(queue) == len(waiting)
        assert len(queue._fresh) + len(queue._backlog) <= 2 * 40 + 65


@pytest.mark.parametrize("kind", [Queue, RankedQueue])
def test_fresh_goes_first_in_order_and_the_backlog_never_starves(kind):
    queue, order = kind(), []
    for key in ("old", "recent", "touched"):
        queue.add(key, backlog=True)
    queue.add("touched")
    for number in range(8):
        queue.add(number)
        queue.add(number)
        order.append(queue.pop())
    assert order == ["touched", 0, 1, "recent", 2, 3, 4, "old"]
