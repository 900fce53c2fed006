"""`--listen HOST:PORT`, as a socket."""

import socket

from hitstream.errors import HitstreamError


def host_and_port(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise HitstreamError(f"--listen takes HOST:PORT, such as 127.0.0.1:9108, not {listen!r}.")
    return host.strip("[]"), int(port)


def listening(listen: str, any_port: bool = False) -> tuple[socket.socket, str]:
    """And its URL. With `any_port`, a port that is taken gives way to a free one."""
    host, port = host_and_port(listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for attempt in [port, 0] if any_port else [port]:
        try:
            listener = socket.create_server((host, attempt), family=family, backlog=2048)
        except OSError as error:
            cause = (error.strerror or "").partition(" (while")[0]
        else:
            # Or the second write of an answer would wait 40 ms for the client to acknowledge the first.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener, f"http://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
    raise HitstreamError(f"Cannot listen on {listen}: {cause}. Give another address with --listen.")
