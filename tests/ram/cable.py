"""The guest's whole network: a cable that carries UDP to one port on the host's loopback."""

import select
import socket
import struct
import threading

TOKEN_HOST, TOKEN_PORT = "10.0.0.1", 4000
GUEST_HOST = "10.0.0.2"
IPV4, UDP = b"\x08\x00", 17
# Ethernet, IPv4 without options, and UDP.
FRAME = struct.Struct("!12s2s9xB2x4s4sHH4x")


def reply_frame(stations, port, data):
    hosts = socket.inet_aton(TOKEN_HOST) + socket.inet_aton(GUEST_HOST)
    head = struct.pack("!BBHIBB", 0x45, 0, 28 + len(data), 0, 255, UDP)
    checksum = -sum(struct.unpack("!9H", head + hosts)) % 0xFFFF
    udp = struct.pack("!4H", TOKEN_PORT, port, 8 + len(data), 0)
    return stations + IPV4 + head + struct.pack("!H", checksum) + hosts + udp + data


class Cable:
    """QEMU's network card sends its frames to `plug`. Those not for the token are dropped."""

    def __init__(self, host_port):
        self._host_port = host_port
        self._wire, self.plug = socket.socketpair(type=socket.SOCK_DGRAM)
        self._closed, self._close = socket.socketpair()
        self._sockets = {}
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _forward(self, frame):
        stations, kind, protocol, _, host, guest_port, port = FRAME.unpack_from(frame)
        if (kind, protocol, socket.inet_ntoa(host), port) != (IPV4, UDP, TOKEN_HOST, TOKEN_PORT):
            return
        # With ARP off the guest addresses frames to itself, so the same header serves for replies.
        self._stations = stations
        if guest_port not in self._sockets:
            self._sockets[guest_port] = socket.socket(type=socket.SOCK_DGRAM)
            self._sockets[guest_port].connect(("127.0.0.1", self._host_port))
        self._sockets[guest_port].send(frame[FRAME.size :])

    def _serve(self):
        while True:
            ready = select.select([self._closed, self._wire, *self._sockets.values()], [], [])[0]
            if self._closed in ready:
                return
            if self._wire in ready:
                self._forward(self._wire.recv(2048))
            for port, each in self._sockets.items():
                if each in ready:
                    self._wire.send(reply_frame(self._stations, port, each.recv(2048)))

    def close(self):
        self._close.close()
        self._thread.join()
        for each in (self._wire, self.plug, self._closed, *self._sockets.values()):
            each.close()
