"""The proxy that stands before the soak's cache."""

import io
import random
import re
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

FAULTS = ["dropped request", "dropped reply", "cut", "delayed", "corrupted", "503", "false 404"]
FAULT_RATE = 0.05


def read_message(stream: io.BufferedReader, has_body: bool = True) -> tuple[bytes, bytes]:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.readline()):
            raise ConnectionError
        head += line
    length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
    return head, stream.read(int(length[1])) if length and has_body else b""


class Proxy:
    """Stands before the cache, spoils some replies, and sees what each process is doing."""

    def __init__(self, upstream: tuple[str, int], seed: int) -> None:
        self.upstream, self.random = upstream, random.Random(seed)
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.faults: Counter[str] = Counter()
        self.requests = 0
        # For each client's token: the transfer that it last made, and until when that counts.
        self.transfers: dict[str, tuple[str, float]] = {}
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            client = self.listener.accept()[0]
            threading.Thread(target=self.relay, args=[client], daemon=True).start()

    def relay(self, client: socket.socket) -> None:
        with (
            suppress(OSError),
            client,
            socket.create_connection(self.upstream) as server,
            client.makefile("rb") as requests,
            server.makefile("rb") as replies,
        ):
            while self.exchange(read_message(requests), server, replies, client):
                pass

    def exchange(
        self,
        request: tuple[bytes, bytes],
        server: socket.socket,
        replies: io.BufferedReader,
        client: socket.socket,
    ) -> bool:
        """False if the connection is to be broken."""
        head = request[0]
        # Only a GET has a body to corrupt, so that fault is given more chances.
        choices = FAULTS + ["corrupted"] * 4 * head.startswith(b"GET")
        fault = self.random.choice(choices) if self.random.random() < FAULT_RATE else None
        self.note(head)
        if fault == "dropped request":
            return self.count(fault, False)
        server.sendall(b"".join(request))
        reply, body = read_message(replies, has_body=not head.startswith(b"HEAD"))
        if fault == "dropped reply":
            return self.count(fault, False)
        if fault == "cut":
            client.sendall((reply + body)[: self.random.randrange(len(reply + body))])
            return self.count(fault, False)
        if fault == "delayed":
            time.sleep(self.random.uniform(0, 0.4))
        elif fault == "corrupted" and body:
            at = self.random.randrange(len(body))
            body = body[:at] + bytes([body[at] ^ 1 << self.random.randrange(8)]) + body[at + 1 :]
        elif fault == "503" or (fault == "false 404" and head.startswith((b"GET", b"HEAD"))):
            reply, body = f"HTTP/1.1 {fault[-3:]} No\r\ncontent-length: 0\r\n\r\n".encode(), b""
        else:
            fault = None
        self.note(head)
        client.sendall(reply + body)
        return self.count(fault, True)

    def count(self, fault: str | None, result: bool) -> bool:
        self.requests += 1
        self.faults.update([fault] if fault else [])
        return result

    def note(self, head: bytes) -> None:
        sending = re.match(rb"PUT /v1/(blobs|records|cells)/", head)
        token = re.search(rb"Bearer (\w+)", head)
        if token and (sending or head.startswith(b"GET /v1/blobs/")):
            phase = "pushing" if sending else "fetching"
            self.transfers[token[1].decode()] = (phase, time.monotonic() + 0.025)

    def transfer(self, token: str) -> str | None:
        phase, until = self.transfers.get(token, ("", 0))
        return phase if time.monotonic() < until else None
