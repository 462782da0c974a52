"""HTTP/1.1 on the wire, against a server that sends exactly the bytes that a test gives it."""

import asyncio
import gzip
import itertools
import random
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from setpoint import ApiError
from setpoint._client import transport
from setpoint._client.api import Api
from setpoint._client.config import Config
from setpoint._client.errors import LineTooLong, Unreachable
from setpoint._client.pacing import Pace
from setpoint._client.transport import HttpTransport

CLOSE, HANG = object(), object()
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def reply(status=200, body=b"{}", headers=b""):
    return b"HTTP/1.1 %d X\r\n%bContent-Length: %d\r\n\r\n%b" % (status, headers, len(body), body)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def cut_up(data, chance, longest):
    at = 0
    while at < len(data):
        yield data[at : (at := at + chance.randint(1, longest))]


@asynccontextmanager
async def scripted(*answers):
    """Each answer is a list of pieces. Gives an Api, whose `heard` has each request's connection number."""
    left, heard, writers = list(answers), [], []

    async def handle(reader, writer):
        writers.append(writer)
        number = len(writers)
        with suppress(OSError, EOFError):
            while await reader.readuntil(b"\r\n\r\n"):
                heard.append(number)
                for piece in left.pop(0):
                    if piece is CLOSE:
                        writer.close()
                    elif piece is not HANG:
                        writer.write(piece)
                        await writer.drain()
                        await asyncio.sleep(0)

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        api = Api(HttpTransport(Config(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")))
        api.heard = heard
        try:
            yield api
        finally:
            api.transport.close()
            for writer in writers:
                writer.transport.abort()


async def lines_of(api, into, timeout=30):
    async for lines in api.transport.stream("/", timeout):
        into += lines
    return into


@pytest.mark.parametrize("seed", range(10))
async def test_lines_survive_any_splitting_and_an_unfinished_one_is_dropped(seed):
    chance = random.Random(seed)
    lines = ["".join(chance.choices("ab\r\x85\u2028é", k=chance.randrange(40))).encode() for _ in range(20)]
    body = b"".join(map(chunk, cut_up(b"\n".join([*lines, b"unfinished"]), chance, 90)))
    async with scripted(cut_up(STREAM + body + chunk(b""), chance, 60)) as api:
        assert await lines_of(api, []) == lines


async def test_a_slow_reader_loses_nothing():
    lines = [b"%d" % number * 100_000 for number in range(60)]
    async with scripted([STREAM, *(chunk(line + b"\n") for line in lines), chunk(b"")]) as api:
        found = []
        async for batch in api.transport.stream("/", 60):
            found += batch
            for _ in range(100):
                await asyncio.sleep(0)
        assert found == lines


@pytest.mark.parametrize("ending", [CLOSE, HANG], ids=["closed", "silent"])
async def test_a_stream_that_breaks_gives_its_whole_lines_and_then_fails(ending):
    async with scripted([STREAM, chunk(b"one\ntw"), ending]) as api:
        found = []
        with pytest.raises(Unreachable, match="lost the connection"):
            await lines_of(api, found, timeout=1)
        assert found == [b"one"]


async def test_a_line_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(transport, "MAX_LINE", 1 << 20)
    async with scripted([STREAM, *[chunk(bytes(1 << 16))] * 17, HANG]) as api:
        with pytest.raises(LineTooLong, match="limit of 1 MiB"):
            await lines_of(api, [])


async def test_every_framing_of_a_body_and_when_a_connection_is_used_again():
    answers = [
        [reply(body=b"0")],
        [STREAM, chunk(b"1"), chunk(b"")],
        [b"HTTP/1.1 100 Continue\r\n\r\n", reply(body=b"2", headers=b"Connection: close\r\n")],
        [b"HTTP/1.0 200 OK\r\n\r\n3", CLOSE],
        [reply(body=b"4") + reply(body=b"an answer to no request")],
        [reply(body=b"5")],
    ]
    async with scripted(*answers) as api:
        assert [await api.send("GET", "/") for _ in answers] == [b"%d" % number for number in range(6)]
        assert api.heard == [1, 1, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "broken", [[CLOSE], [reply()[:-1], CLOSE], [b"SSH-2.0\r\n"]], ids=["none", "half", "not HTTP"]
)
async def test_with_no_answer_only_a_get_is_sent_again(broken):
    async with scripted(broken, [reply()], broken) as api:
        assert await api.send("GET", "/") == b"{}"
        with pytest.raises(Unreachable) as raised:
            await api.send("DELETE", "/")
        assert raised.value.sent and len(api.heard) == 3


async def test_a_damaged_gzip_body_counts_as_no_answer():
    whole, header = gzip.compress(b"[1, 2, 3]"), b"Content-Encoding: gzip\r\n"
    async with scripted([reply(body=whole[:-5], headers=header)], [reply(body=whole, headers=header)]) as api:
        assert await api.send("GET", "/") == b"[1, 2, 3]"
        assert api.requests == {("GET", 0): 1, ("GET", 200): 1}


async def test_a_short_limit_holds_after_a_long_one_and_a_long_one_after_a_short_one():
    async with scripted([reply()], [HANG], [reply()], [HANG]) as api:
        await api.send("POST", "/", timeout=30)
        with pytest.raises(Unreachable, match="no answer within 0 s"):
            await api.send("POST", "/", timeout=0.05)
        await api.send("POST", "/", timeout=0.3)
        with pytest.raises(Unreachable, match="no answer within 1 s"):
            await api.send("POST", "/", timeout=0.6)
        assert api.heard == [1, 1, 2, 2]


async def test_answers_that_arrive_in_turns_do_not_mix():
    bodies = [bytes([letter]) * 40_000 for letter in b"abcd"]
    chance = random.Random(0)
    async with scripted(*(list(cut_up(reply(body=each), chance, 3000)) for each in bodies)) as api:
        assert sorted(await asyncio.gather(*(api.send("GET", "/") for _ in bodies))) == bodies


@pytest.mark.parametrize("stray", [reply(body=b"stray"), b"HTTP/1.1 2"], ids=["whole", "begun"])
async def test_an_answer_to_no_request_never_passes_for_the_next(stray):
    async with scripted([reply(body=b"one") + stray], [reply(body=b"two")]) as api:
        assert [await api.send("GET", "/"), await api.send("GET", "/")] == [b"one", b"two"]
        assert api.heard == [1, 2]


async def test_a_cancelled_requests_answer_never_reaches_the_next():
    async with scripted([HANG], [reply(body=b"second")]) as api:
        first = asyncio.create_task(api.send("GET", "/"))
        while not api.heard:
            await asyncio.sleep(0.001)
        first.cancel()
        await asyncio.wait([first])
        assert await api.send("GET", "/") == b"second"
        assert api.heard == [1, 2]


@pytest.mark.parametrize(
    ("status", "headers", "tries"),
    [
        (429, b"Retry-After: 0\r\n", 11),
        (500, b"Retry-After: 0\r\n", 11),
        (429, b"", 1),
        (409, b"Retry-After: 0\r\n", 1),
    ],
)
async def test_what_is_retried(status, headers, tries):
    async with scripted(*[[reply(status, b"busy", headers)]] * 12) as api:
        with pytest.raises(ApiError, match=f"HTTP {status}: busy"):
            await api.send("DELETE", "/")
        assert len(api.heard) == api.requests["DELETE", status] == tries


async def test_a_warning_is_logged_once(caplog):
    async with scripted(*[[reply(headers=b'Warning: 299 - "unknown field \\"spec.x\\""\r\n')]] * 2) as api:
        await api.send("GET", "/")
        await api.send("GET", "/")
    assert caplog.messages == ['the API server warns: unknown field "spec.x"']


def test_only_a_watch_that_stays_busy_is_rested():
    pace = Pace()
    assert not any(pace.rest_after(step / 90, 1, 1000, 0) for step in range(200))
    rests = [pace.rest_after(10 + step / 500, 1, 1000, 0) for step in range(21)]
    assert list(map(bool, rests)) == [False] * 19 + [True] * 2
    assert not pace.rest_after(10.08, 20, 200_000, 0)  # behind, so it reads on
    assert pace.rest_after(10.081, 1, 1000, 0)
    assert pace.rest_after(11, 20, 20_000, 0)  # the process was throttled, and the watch is as busy as ever
    assert pace.rest_after(11.1, 1, 1000, 0)  # a lull
    assert not pace.rest_after(12, 1, 1000, 0)


@pytest.mark.parametrize("round_trip", [0.002, 0.007, 0.015])
def test_edits_that_each_wait_for_their_status_are_rarely_held_back(round_trip):
    pace, now, held = Pace(), 1.0, 0
    for edit in range(2000):
        rest = pace.rest_after(now, 2, 2000, writes=2 * edit)  # the last status, and the next edit
        held += rest > round_trip
        now += max(rest, round_trip)
    assert held <= 20


def test_busy_watches_wake_together_and_echoes_wait_longer():
    def woken(now, writes):
        return round(now + Pace().rest_after(now, 40, 1000, writes), 3)

    assert {woken(now, writes=39) for now in (8.001, 8.01, 8.03)} == {8.04}
    assert {woken(now, writes=40) for now in (8.001, 8.03, 8.07)} == {8.08}
    assert woken(8.0399, writes=0) == 8.08  # a timer that fired early gets no second rest to the same end


async def test_a_watch_that_ran_out_leaves_its_connection_to_the_next(monkeypatch):
    async with scripted(*[[STREAM, chunk(b"one\n"), chunk(b"")]] * 3) as api:
        await lines_of(api, [])
        clock = itertools.count(step=0.4)
        monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: next(clock), time=time.time))
        await lines_of(api, [], timeout=1.5)
        await lines_of(api, [])
        assert api.heard == [1, 2, 2]
