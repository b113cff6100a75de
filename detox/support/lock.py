"""Sharing the models fairly between threads."""

import threading
from collections import deque
from contextlib import suppress


class FairLock:
    """A lock that is given in the order asked for. `threading.Lock` favours its last holder."""

    def __init__(self) -> None:
        self._line: deque[int] = deque()
        self._moved = threading.Condition()

    def __enter__(self) -> None:
        try:
            with self._moved:
                self._line.append(threading.get_ident())
                self._moved.wait_for(lambda: self._line[0] == threading.get_ident())
        except BaseException:  # Ctrl-C must not leave a place held for good.
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        with self._moved, suppress(ValueError):
            self._moved.notify_all()
            self._line.remove(threading.get_ident())

    def give_way(self) -> None:
        """From within a turn, let those who are waiting go first."""
        self.__exit__()
        self.__enter__()
