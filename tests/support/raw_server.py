"""A server on loopback that leaves every byte to the test: `serve(peer)` has each connection."""

import contextlib
import re
import socket
import threading


class Peer:
    def __init__(self, connection):
        self.socket = connection
        self._incoming = connection.makefile("rb")

    def head(self):
        """The request line and headers; empty if the client has hung up."""
        return b"".join(iter(lambda: self._incoming.readline().lstrip(b"\r\n"), b""))

    def request(self):
        head = self.head()
        length = re.search(rb"(?i)content-length: (\d+)", head)
        return head + self._incoming.read(int(length[1]) if length else 0)

    def discard(self, size):
        self._incoming.read(size)

    def send(self, data):
        self.socket.sendall(data)

    def close(self):
        self._incoming.close()
        self.socket.close()


class RawServer:
    def __init__(self, serve, *, tls=None, host="127.0.0.1"):
        self._serve, self._tls = serve, tls
        self.connections = 0
        self.closed = threading.Semaphore(0)  # released as each connection is closed
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family)
        self.port = self._listener.getsockname()[1]
        name = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{name}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._talk, args=(connection,), daemon=True).start()

    def _talk(self, connection):
        with contextlib.suppress(OSError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with contextlib.closing(Peer(connection)) as peer:
                self._serve(peer)
        self.closed.release()
