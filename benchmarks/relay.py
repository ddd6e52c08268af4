"""Puts a server on loopback 50 ms away, and counts the HTTP requests that it gets."""

import asyncio
import threading
from contextlib import suppress

ONE_WAY = 0.025
METHODS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")


class Relay:
    """Holds all bytes for 25 ms each way, and a new connection for another round trip."""

    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.requests = 0
        # The loop holds its tasks only weakly.
        self.tasks: list[object] = []
        loop = asyncio.new_event_loop()
        listen = asyncio.start_server(self.relay, "127.0.0.1", 0, backlog=1024, limit=1 << 20)
        self.port = int(loop.run_until_complete(listen).sockets[0].getsockname()[1])
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.tasks.append(asyncio.current_task())
        await asyncio.sleep(2 * ONE_WAY)
        far = await asyncio.open_connection("127.0.0.1", self.server_port, limit=1 << 20)
        await asyncio.gather(self.carry(reader, far[1]), self.carry(far[0], writer))

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                # A client waits for each answer, so a request starts a piece of its own.
                self.requests += data.startswith(METHODS)
                loop.call_later(ONE_WAY, writer.write, data)
        loop.call_later(ONE_WAY, writer.close)
