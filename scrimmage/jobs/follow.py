"""Serves a replay page on this machine, which shows the newest checkpoint of a run while that trains."""

import json
import logging
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs.report.page import render_page
from scrimmage.jobs.watch import TEMPLATE, Programme, replay_data
from scrimmage.rocket_league.tools.replay_page import three_js
from scrimmage.usercode.code import read_code_anew

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.5
if sys.platform == "win32":
    _LOWEST_PRIORITY = psutil.IDLE_PRIORITY_CLASS
else:
    _LOWEST_PRIORITY = 19


def follow(programme: Programme, port: int) -> None:
    """Serve until Ctrl-C. The first player is the run. A checkpoint plays only when an open page asks for it."""
    run = Path(programme.players[0]).absolute()
    if not (run / "config.toml").is_file():
        raise UserError(f"--follow needs a run folder, and {programme.players[0]} is none. Start the training first.")
    try:
        server = _Server((_LOOPBACK, port), _Handler)
    except OSError as error:
        raise UserError(f"--port {port} cannot be used: {error.strerror}. Leave it out, for a free one.") from None
    with suppress(psutil.Error):
        psutil.Process().nice(_LOWEST_PRIORITY)

    with server, suppress(KeyboardInterrupt):
        played = _wait_for_a_checkpoint(run)
        server.replay = _play(programme, played)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("Open http://%s:%d/ in a browser. Ctrl-C ends this, and not the training.", *server.server_address[:2])
        while True:
            time.sleep(_POLL_SECONDS)
            newest = _newest(run) if server.is_asked else None
            server.is_asked = False
            if newest in (None, played):
                continue
            played = newest
            try:
                server.replay = _play(programme, played)
            except (ScrimmageError, OSError) as error:
                log.warning("%s could not play, so the page stays as it is. %s", played.name, error)


def _newest(run: Path) -> Path | None:
    paths = CheckpointStore(run).paths()
    return paths[-1] if paths else None


def _wait_for_a_checkpoint(run: Path) -> Path:
    if _newest(run) is None:
        log.info("Waiting for the first checkpoint of %s.", run)
    while (newest := _newest(run)) is None:
        time.sleep(_POLL_SECONDS)
    return newest


def _play(programme: Programme, checkpoint: Path) -> State:
    read_code_anew()  # the user may have stopped, edited and resumed the run
    players = [str(checkpoint), *programme.players[1:]]
    return replay_data(programme._replace(players=players)) | {"checkpoint": checkpoint.name}


class _Server(ThreadingHTTPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that another program has
    replay: State
    is_asked = False  # by a page that has the present replay, for a newer one


class _Handler(BaseHTTPRequestHandler):
    """`/` is the page. `/after/CHECKPOINT` is the data of a newer replay, or empty. No file is served."""

    server: _Server

    def do_GET(self) -> None:
        replay = self.server.replay
        # A web site can point a name of its own at 127.0.0.1, and would then be allowed to read the answer.
        if self.headers.get("Host", "").partition(":")[0] not in (_LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path == "/":
            self._send(render_page(TEMPLATE, replay, three_js()), "text/html; charset=utf-8")
        elif self.path == f"/after/{replay['checkpoint']}":
            self.server.is_asked = True
            self._send("null", "application/json")
        elif self.path.startswith("/after/"):
            self._send(json.dumps(replay), "application/json")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, text: str, kind: str) -> None:
        body = text.encode()
        with suppress(ConnectionError):  # the page was closed
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The page asks every few seconds, which would fill the terminal."""
