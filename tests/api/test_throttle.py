"""The throttle, on an event loop whose clock jumps to the next timer, so that no test waits."""

import asyncio
import selectors
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace

import pytest

from jupyter_interactions import ServiceError
from jupyter_interactions.api import throttle as throttle_module
from jupyter_interactions.api.retry import LONGEST_WAIT
from jupyter_interactions.api.throttle import FASTEST, SLOWEST, Throttle


class JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits for another."
        self.now += timeout
        return []


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = JumpingSelector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


class Traffic:
    """Requests through one throttle. Each stays in flight until the test answers it."""

    def __init__(self, loop, concurrency, rpm):
        self.loop = loop
        self.throttle = Throttle(concurrency, rpm)
        self.starts = []
        self.in_flight = []

    def settle(self):
        """Let happen all that needs only time."""
        self.loop.run_until_complete(asyncio.sleep(1000))

    def submit(self, count):
        async def send():
            self.starts.append(self.loop.time())
            self.in_flight.append(self.loop.create_future())
            error = await self.in_flight[-1]
            if error:
                raise error

        async def request():
            with suppress(ServiceError):
                await self.throttle.run(send)

        for _ in range(count):
            self.loop.create_task(request())
        self.settle()

    def answer(self, count=1, error=None):
        """End the oldest requests that are in flight, all at one moment."""
        for _ in range(count):
            self.in_flight.pop(0).set_result(error)
        self.settle()

    def serve(self, count=1, error=None):
        """Send requests one after another, and answer each at once."""

        async def send():
            self.starts.append(self.loop.time())
            if error:
                raise error

        for _ in range(count):
            with suppress(ServiceError):
                self.loop.run_until_complete(self.throttle.run(send))

    def close(self):
        closing = self.loop.create_task(self.throttle.close(ServiceError("Stop.", "quota")))
        self.settle()
        return closing

    @property
    def gaps(self):
        return [later - earlier for earlier, later in pairwise(self.starts)]


@pytest.fixture
def traffic_with(monkeypatch):
    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        loop = runner.get_loop()
        monkeypatch.setattr(throttle_module, "time", SimpleNamespace(monotonic=loop.time))
        yield lambda concurrency=8, rpm=None: Traffic(loop, concurrency, rpm)


def busy(status, wait=None):
    return ServiceError("busy", "busy", wait=wait, status=status)


def test_no_more_than_the_concurrency_are_in_flight(traffic_with):
    traffic = traffic_with(concurrency=3)
    traffic.submit(10)
    assert len(traffic.in_flight) == 3


@pytest.mark.parametrize("error", [None, ServiceError("no", "invalid", status=400)])
def test_a_request_that_ends_lets_one_more_in(traffic_with, error):
    traffic = traffic_with(concurrency=3)
    traffic.submit(10)
    traffic.answer(error=error)
    assert len(traffic.starts) == 4


def test_a_cancelled_request_frees_its_place(traffic_with):
    traffic = traffic_with(concurrency=1)
    traffic.submit(2)
    traffic.in_flight.pop().cancel()
    traffic.settle()
    assert len(traffic.starts) == 2


def test_rpm_spaces_the_requests(traffic_with):
    traffic = traffic_with(rpm=30)
    traffic.submit(4)
    assert traffic.gaps == pytest.approx([2, 2, 2])


@pytest.mark.parametrize("rpm", [None, 10**9])
def test_the_rate_has_a_ceiling(traffic_with, rpm):
    assert traffic_with(rpm=rpm).throttle.rate == FASTEST


def test_a_refusal_reaches_the_caller(traffic_with):
    async def refuse():
        raise busy(429)

    traffic = traffic_with()
    with pytest.raises(ServiceError, match="busy"):
        traffic.loop.run_until_complete(traffic.throttle.run(refuse))


def test_a_429_slows_the_requests_that_follow(traffic_with):
    traffic = traffic_with(rpm=60)
    traffic.serve(10)
    traffic.serve(error=busy(429))
    traffic.serve()
    assert traffic.gaps[-1] == pytest.approx(1 / 0.6)


def test_the_first_429_cuts_from_the_rate_that_was_reached(traffic_with):
    traffic = traffic_with(concurrency=100)
    traffic.submit(100)
    reached = len(traffic.starts) / traffic.loop.time()
    traffic.answer(error=busy(429))
    assert traffic.throttle.rate == pytest.approx(reached * 0.6)


def test_a_second_429_sets_the_rate_just_below_what_was_accepted(traffic_with):
    traffic = traffic_with(rpm=60)
    traffic.serve(error=busy(429))
    traffic.serve(10)
    traffic.serve(error=busy(429))
    accepted = 10 / (traffic.starts[-1] - traffic.starts[0])
    assert traffic.throttle.rate == pytest.approx(accepted * 0.92)


def test_429s_of_requests_that_flew_together_count_once(traffic_with):
    traffic = traffic_with(concurrency=100, rpm=60)
    traffic.submit(100)
    traffic.answer(error=busy(429))
    after_the_first = traffic.throttle.rate
    traffic.answer(99, busy(429))
    assert traffic.throttle.rate == after_the_first > SLOWEST


def test_the_rate_has_a_floor(traffic_with):
    traffic = traffic_with()
    traffic.serve(50, busy(429))
    assert traffic.throttle.rate == SLOWEST


def test_a_429_leaves_the_number_in_flight(traffic_with):
    traffic = traffic_with(concurrency=8)
    traffic.submit(20)
    traffic.answer(8, busy(429))
    assert len(traffic.in_flight) == 8


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("asked", "pause"), [(45, 45), (3600, LONGEST_WAIT)])
def test_the_pause_that_the_service_asks_for_holds_the_next_request(traffic_with, status, asked, pause):
    traffic = traffic_with()
    traffic.serve(error=busy(status, wait=asked))
    traffic.serve()
    assert traffic.gaps == pytest.approx([pause])


def test_the_rate_stays_low_soon_after_a_429(traffic_with):
    traffic = traffic_with(rpm=60)
    traffic.serve(error=busy(429))
    traffic.serve(10)
    assert traffic.throttle.rate == pytest.approx(0.6, rel=0.01)


def test_the_rate_recovers_as_far_as_rpm(traffic_with):
    traffic = traffic_with(rpm=60)
    traffic.serve(error=busy(429))
    traffic.serve(100)
    assert traffic.throttle.rate == 1


def test_503s_of_requests_that_flew_together_halve_their_number_once(traffic_with):
    traffic = traffic_with(concurrency=8)
    traffic.submit(30)
    traffic.answer(8, busy(503))
    assert len(traffic.in_flight) == 4


def test_a_later_503_halves_it_again(traffic_with):
    traffic = traffic_with(concurrency=8)
    traffic.submit(30)
    traffic.answer(8, busy(503))
    traffic.answer(4, busy(503))
    assert len(traffic.in_flight) == 2


def test_one_request_may_always_fly(traffic_with):
    traffic = traffic_with(concurrency=1)
    traffic.submit(2)
    traffic.answer(error=busy(503))
    assert len(traffic.in_flight) == 1


def test_a_503_leaves_the_rate(traffic_with):
    traffic = traffic_with(rpm=60)
    traffic.serve(error=busy(503))
    assert traffic.throttle.rate == 1


@pytest.mark.parametrize(("answers", "in_flight"), [(1, 5), (4, 8), (10, 8)])
def test_each_answer_after_a_503_lets_one_more_fly_up_to_the_concurrency(traffic_with, answers, in_flight):
    traffic = traffic_with(concurrency=8)
    traffic.submit(40)
    traffic.answer(8, busy(503))
    for _ in range(answers):
        traffic.answer()
    assert len(traffic.in_flight) == in_flight


def test_close_waits_for_what_is_in_flight(traffic_with):
    traffic = traffic_with()
    traffic.submit(2)
    closing = traffic.close()
    traffic.answer()
    assert not closing.done()


def test_close_ends_with_the_last_answer(traffic_with):
    traffic = traffic_with(concurrency=2)
    traffic.submit(5)
    closing = traffic.close()
    traffic.answer(2)
    assert closing.done()


def test_nothing_is_sent_after_close(traffic_with):
    traffic = traffic_with(concurrency=2)
    traffic.submit(5)
    traffic.close()
    traffic.answer(2)
    assert len(traffic.starts) == 2
