"""uvicorn's connection, with the two limits that it lacks."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30
MAX_HEAD_BYTES = 2**16


class Connection(HttpToolsProtocol):
    _stall_check: asyncio.TimerHandle | None = None
    _head_bytes: int | None = 0
    """None while a body is being read."""

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_checking()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_checking()
        super().connection_lost(exc)

    def _drop_if_stalled(self, unsent_before: int | None) -> None:
        """Closing would wait for the client to read what is unsent, so this aborts."""
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self.transport.abort()
        else:
            self._stall_check = self.loop.call_later(STALL_SECONDS, self._drop_if_stalled, unsent)

    def _stop_checking(self) -> None:
        if self._stall_check:
            self._stall_check.cancel()
