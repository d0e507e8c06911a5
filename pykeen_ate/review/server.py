"""The server behind the page."""

import os
import socket
import threading
import webbrowser
from typing import Self

import waitress
from waitress import wasyncore

from pykeen_ate.curation import BasePredictor
from pykeen_ate.errors import InputError
from pykeen_ate.review.guard import LOOPBACK, MAX_REQUEST_BYTES, Guard
from pykeen_ate.review.session import Session
from pykeen_ate.review.views import create_app

__all__ = ["ReviewServer"]

#: Slow questions wait for each other, each in a thread, and must leave threads for decisions.
_THREADS = 16


class ReviewServer:
    """Serves the page from the moment it is made, until it is closed. It leaves the predictor as it is.

    :param decisions: a TSV or CSV file, which is made at the first decision if it does not exist
    :param requests: a table of requested terms, as ``place`` takes it
    :param port: by default any that is free
    """

    def __init__(
        self,
        predictor: BasePredictor,
        decisions: str | os.PathLike[str],
        *,
        requests: str | os.PathLike[str] | None = None,
        port: int = 0,
    ) -> None:
        self._session = Session(predictor, decisions, requests)
        try:
            listener = socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on port {port} ({error}). Choose another, or give none.") from error
        self._guard = Guard(create_app(self._session), listener.getsockname()[1])
        #: The whole address, with the token.
        self.url = self._guard.url
        self._connections: dict[int, wasyncore.dispatcher] = {}
        self._signalling = threading.Lock()
        # waitress refuses a body of its limit, and ours is the largest that is taken.
        options = {"sockets": [listener], "threads": _THREADS, "max_request_body_size": MAX_REQUEST_BYTES + 1}
        self._server = waitress.create_server(self._guard, map=self._connections, **options)
        self._thread = threading.Thread(target=self._server.run, name="review", daemon=True)
        self._thread.start()
        self._session.start()

    def __repr__(self) -> str:
        return f"ReviewServer({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open_browser(self) -> None:
        """Show the page in the default browser, if there is one."""
        threading.Thread(target=webbrowser.open, args=[self._guard.launch_url], daemon=True).start()

    def wait(self) -> None:
        """Block until the server is closed, or until Ctrl-C."""
        while self._thread.is_alive():
            self._thread.join(timeout=1)  # on Windows, Ctrl-C cannot end a wait without a limit

    def close(self) -> None:
        """Stop serving. Every decision is on disk already."""
        if self._thread.is_alive():
            self._session.worker.stop()
            self._server.task_dispatcher.shutdown()
            # An earlier signal may wake the loop first. It must not close the trigger while we still write to it.
            with self._signalling:
                self._server.trigger.pull_trigger(self._close_connections)
            self._thread.join()

    def _close_connections(self) -> None:
        with self._signalling:
            wasyncore.close_all(self._connections)
