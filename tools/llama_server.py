"""Runs a llama-server on loopback, for the tests and the benchmarks."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx


def current_prefix() -> Path:
    """Of $KBT_LLAMA_PREFIX, or else of the llama.cpp that tools/llama builds."""
    given = os.environ.get("KBT_LLAMA_PREFIX")
    return Path(given or subprocess.check_output(["tools/llama"], text=True).strip())


@dataclass
class Server:
    http: httpx.Client
    pid: int
    log: str = ""  # Whole once it has ended.
    log_file: Path = Path()

    def read_log(self) -> str:
        return self.log or self.log_file.read_text(errors="replace")

    def post(self, path: str, **request: Any) -> Any:
        return self.http.post(path, json=request).raise_for_status().json()


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A port that a server can bind, but that Linux gives to no one who asks for a free one.

    A server may take a minute to bind, and a port that was merely seen to be free can go meanwhile.
    """
    with socket.socket() as holder:  # It never listens, so it gets no connection.
        holder.bind(("127.0.0.1", 0))
        for sharing in socket.SO_REUSEADDR, socket.SO_REUSEPORT:  # A server sets one or the other.
            holder.setsockopt(socket.SOL_SOCKET, sharing, 1)
        yield holder.getsockname()[1]


@contextlib.contextmanager
def serving(command: Sequence[object], **environment: str) -> Iterator[Server]:
    """Raises, with the log, if the server ends before the block does."""
    words = [*map(str, command), "--host", "127.0.0.1", "--port"]
    with (
        reserved_port() as port,
        tempfile.NamedTemporaryFile() as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=600) as http,
        subprocess.Popen(
            [*words, str(port)], stdout=log, stderr=log, env=os.environ | environment
        ) as process,
    ):
        server = Server(http, process.pid, log_file=Path(log.name))
        try:
            while process.poll() is None:
                with contextlib.suppress(httpx.HTTPError):
                    http.get("/health").raise_for_status()
                    break
                time.sleep(0.05)
            if process.poll() is None:
                yield server
            if process.poll() is not None:
                raise RuntimeError(f"it exited with {process.returncode}:\n{server.read_log()}")
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
            server.log = server.read_log()
