"""A UDP relay on loopback that stands between laptops and a token, as the radio does."""

import heapq
import itertools
import select
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

Address = tuple[str, int]


@dataclass(frozen=True)
class Datagram:
    to_token: bool
    data: bytes
    laptop: Address


def loopback_socket() -> socket.socket:
    bound = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    bound.bind(("127.0.0.1", 0))
    return bound


class Relay:
    """Laptops pair with `address` instead of the token's. Settings may change at any time.

    recorded: every datagram that arrived, dropped or not.
    drop:     says whether to lose a datagram.
    delay:    seconds each way, or a function of the datagram that gives them.
    """

    def __init__(self, token_port: int) -> None:
        self.recorded: list[Datagram] = []
        self.drop: Callable[[Datagram], bool] = lambda _: False
        self.delay: float | Callable[[Datagram], float] = 0.0
        self._token = ("127.0.0.1", token_port)
        self._front = loopback_socket()
        # The token sees each of the laptops' addresses as a different one of ours.
        self._backs: dict[Address, socket.socket] = {}
        self._due: list[tuple[float, int, Datagram]] = []
        self._order = itertools.count()
        self._closed, self._close = socket.socketpair()
        self.address = "{}:{}".format(*self._front.getsockname())
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def inject(self, datagram: Datagram) -> None:
        """Sends a datagram now, as part of the conversation of a laptop that has been seen."""
        if datagram.to_token:
            self._backs[datagram.laptop].sendto(datagram.data, self._token)
        else:
            self._front.sendto(datagram.data, datagram.laptop)

    def _receive(self, source: socket.socket) -> None:
        data, laptop = source.recvfrom(65536)
        if source is not self._front:
            laptop = next(address for address, back in self._backs.items() if back is source)
        elif laptop not in self._backs:
            self._backs[laptop] = loopback_socket()
        datagram = Datagram(source is self._front, data, laptop)
        self.recorded.append(datagram)
        if not self.drop(datagram):
            delay = self.delay(datagram) if callable(self.delay) else self.delay
            heapq.heappush(self._due, (time.monotonic() + delay, next(self._order), datagram))

    def _serve(self) -> None:
        while True:
            timeout = max(0, self._due[0][0] - time.monotonic()) if self._due else None
            sockets = [self._closed, self._front, *self._backs.values()]
            ready = select.select(sockets, [], [], timeout)[0]
            if self._closed in ready:
                return
            for source in ready:
                self._receive(source)
            while self._due and self._due[0][0] <= time.monotonic():
                self.inject(heapq.heappop(self._due)[2])

    def close(self) -> None:
        self._close.close()
        self._thread.join()
        for each in (self._closed, self._front, *self._backs.values()):
            each.close()
