"""Ending served work early: at its deadline, or when its visitor stops it.

Slow code calls `check_interrupt()` often. Outside `interruptible` that does nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from math import inf
from threading import active_count
from time import monotonic
from typing import TypeVar

REQUESTS_IN_FLIGHT = 16
_SECONDS_BETWEEN_CHECKS, _THREADS_IN_A_CROWD = 0.2, 100
_Result = TypeVar("_Result")


class Stopped(Exception):
    """Nobody wants the result any more."""


class DeadlineReached(Exception):
    """The work has used the time that the host allows."""


class OutOfTime(Exception):
    """One part of the work has used the time that was set aside for it."""


@dataclass
class _Allowance:
    """How long the current work may go on."""

    deadline: float
    is_stopped: Callable[[], bool]


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)
_part_ends: ContextVar[float] = ContextVar("part_ends", default=inf)


@contextmanager
def interruptible(seconds: float, is_stopped: Callable[[], bool] = bool) -> Iterator[None]:
    token = _allowance.set(_Allowance(monotonic() + seconds, is_stopped))
    try:
        yield
    finally:
        _allowance.reset(token)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    token = _part_ends.set(monotonic() + seconds)
    try:
        yield
    finally:
        _part_ends.reset(token)


def crowding() -> float:
    """From 1. Waiting threads wake this many times less often, or a thousand would fill a core."""
    return max(1, active_count() / _THREADS_IN_A_CROWD)


def check_interrupt() -> None:
    if allowance := _allowance.get():
        if allowance.is_stopped():
            raise Stopped
        if monotonic() > allowance.deadline:
            raise DeadlineReached
    if monotonic() > _part_ends.get():
        raise OutOfTime


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For loading a model, which serves later visitors too, and so is not on this one's clock."""
    allowance, started = _allowance.get(), monotonic()
    token = _allowance.set(None)
    try:
        with time_limit(inf):
            yield
    finally:
        _allowance.reset(token)
        if allowance:
            allowance.deadline += monotonic() - started


def in_parallel(calls: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """Their results, in order. An interrupt or a failure does not wait for those in flight."""
    if len(calls) == 1:
        return [calls[0]()]
    pool = ThreadPoolExecutor(REQUESTS_IN_FLIGHT)
    try:
        futures = [pool.submit(copy_context().run, call) for call in calls]  # With the deadline.
        while wait(futures, timeout=_SECONDS_BETWEEN_CHECKS).not_done:
            check_interrupt()
            for future in futures:
                if future.done():
                    future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
