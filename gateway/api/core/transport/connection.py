"""uvicorn's connection, with the limits that it lacks."""

import asyncio
import resource
from typing import Any, ClassVar

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30
HEAD_SECONDS = 20
MAX_HEAD_BYTES = 2**16
MAX_AWAITED = 2048


class _NeverUpgrading:
    """A parser that declines protocol upgrades, such as the h2c that Java's client offers.

    llhttp skips the body of such a request, so its head is parsed again without the offer.
    """

    def __init__(self, connection: HttpToolsProtocol) -> None:
        self._connection = connection
        self._parser = self._new_parser()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except HttpParserUpgrade as offer:
                data = self._plain_head() + data[offer.args[0] :]
                self._parser = self._new_parser()

    def _new_parser(self) -> HttpRequestParser:
        parser = HttpRequestParser(self._connection)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets it
        return parser

    def _plain_head(self) -> bytes:
        if (method := self._parser.get_method()) == b"CONNECT":
            raise HttpParserError("CONNECT is always an upgrade")
        version = self._parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (method, self._connection.url, version)]
        lines += [b"%s: %s" % each for each in self._connection.headers if each[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])


class Connection(HttpToolsProtocol):
    _stall_check: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0
    """None while a body is being read."""
    _mid_request = False
    _awaited: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    """The connections that owe headers or the rest of a refused body, oldest first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.parser = _NeverUpgrading(self)  # type: ignore[assignment]
        self._await_head()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")
        self._await_head()  # any byte at all stops uvicorn's own timer

    def on_message_begin(self) -> None:
        self._mid_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return  # it is read again
        self._stop_awaiting()
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes, self._mid_request = 0, False
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._mid_request:
            self._await_head()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_checking()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_checking()
        self._stop_awaiting()
        super().connection_lost(exc)

    def _await_head(self) -> None:
        answering = self.cycle is not None and not self.cycle.response_complete
        if answering or self in self._awaited or self.transport.is_closing():
            return
        self._awaited[self] = self.loop.call_later(HEAD_SECONDS, self._give_up)
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self._awaited) > min(MAX_AWAITED, files // 2):
            next(iter(self._awaited))._give_up()

    def _give_up(self) -> None:
        self._stop_awaiting()
        self.transport.close()

    def _stop_awaiting(self) -> None:
        if timer := self._awaited.pop(self, None):
            timer.cancel()

    def _drop_if_stalled(self, unsent_before: int | None) -> None:
        """Abort if the client has read nothing since the last check. Closing would wait for it."""
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self.transport.abort()
        else:
            self._stall_check = self.loop.call_later(STALL_SECONDS, self._drop_if_stalled, unsent)

    def _stop_checking(self) -> None:
        if self._stall_check:
            self._stall_check.cancel()
