"""A TCP relay in front of a test's own server, which can stop passing data on."""

import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target = self.server_address[1], ("127.0.0.1", target_port)
        self._clients, self._forgotten = [], set()
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def forget_connections(self):
        """As a firewall does with idle ones: they stay open at both ends, and carry nothing."""
        self._forgotten.update(self._clients)

    def finish_request(self, client, address):
        self._clients.append(client)
        with socket.create_connection(self._target) as server:
            threading.Thread(target=self._copy, args=[server, client, client], daemon=True).start()
            self._copy(client, server, client)

    def _copy(self, source, destination, client):
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                self.flowing.wait()
                if client not in self._forgotten:
                    destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)
