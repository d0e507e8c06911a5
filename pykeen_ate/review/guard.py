"""What keeps the page private. Every request passes here before anything else looks at it.

The server listens on ``127.0.0.1`` only. A request is refused if it lacks the token, has another ``Host`` or
``Origin``, or has over 1,000,000 bytes. The content security policy allows only the page's own script and style, and
links to the web do not pass the token on.
"""

import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIApplication, WSGIEnvironment

__all__ = ["LOOPBACK", "MAX_REQUEST_BYTES", "Guard"]

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1_000_000
_TOKEN_BYTES, _HTTP_PORT = 24, 80
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    # The address holds the token, so it must not follow a link to a term's page on the web.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Lets a request through if its path starts with the token, and its ``Host`` and any ``Origin`` are our own.

    The token is no cookie, because a browser would send that to every other port of this machine too.
    """

    def __init__(self, application: "WSGIApplication", port: int) -> None:
        self._application = application
        self._token, self._ticket = secrets.token_urlsafe(_TOKEN_BYTES), secrets.token_urlsafe(_TOKEN_BYTES)
        self._unused_tickets = [self._ticket]
        self._hosts = {host if port == _HTTP_PORT else f"{host}:{port}" for host in (LOOPBACK, "localhost")}
        self.url = f"http://{LOOPBACK}:{port}/{self._token}/"
        #: Leads to :attr:`url`, once. It is for a browser's command line, which the machine's other users can read.
        self.launch_url = f"http://{LOOPBACK}:{port}/{self._ticket}/"

    def __call__(self, environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, [*(x for x in headers if x[0] not in _HEADERS), *_HEADERS.items()], *rest)

        return self._route(environ)(environ, start)

    def _route(self, environ: "WSGIEnvironment") -> "WSGIApplication":
        headers = Request(environ).headers
        host = headers.get("Host", "").lower()
        if host not in self._hosts:
            return _refusal(f"This page answers at {' and '.join(sorted(self._hosts))} only.")
        if headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _refusal("This page takes no requests from other pages.")
        first, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if secrets.compare_digest(first.encode(), self._token.encode()):
            environ.update(SCRIPT_NAME=f"/{self._token}", PATH_INFO=slash + rest)
            return self._application
        if secrets.compare_digest(first.encode(), self._ticket.encode()) and self._use_ticket():
            return redirect(self.url)
        return _refusal("Open the whole address that pykeen-ate review printed. It is another one at each start.")

    def _use_ticket(self) -> bool:
        try:
            return bool(self._unused_tickets.pop())
        except IndexError:
            return False


def _refusal(message: str) -> Response:
    return Response(message + "\n", status=403, mimetype="text/plain")
