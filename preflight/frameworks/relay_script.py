"""Carries text between rank 0 and the other hosts, through torch's TCPStore.

It runs in the job's interpreter, and does not parse the text. The store is also where the
ranks of an all-reduce find each other.
"""

from __future__ import annotations

import collections
import contextlib
import datetime
import importlib
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

# Each piece fits in one packet, so that a host with a wrong MTU can still send messages.
_PIECE = 1000
_PIECES_AT_ONCE = 64  # from one host, so that it cannot keep the others waiting
_CONNECT_SECONDS = 5
_NO_CONNECTION = "no connection could be made"
_POLLS_PER_SECOND = 10_000  # the limit on queries to the store, for all hosts together


class UnsuitableTorchError(Exception):
    """This torch has no store through which the hosts can exchange messages."""


def _import_distributed(reply: Callable[..., None]) -> Any:
    version = importlib.import_module("torch").__version__
    distributed = importlib.import_module("torch.distributed")
    reply(step="version")
    if not distributed.is_available():
        raise UnsuitableTorchError(f"torch {version} was built without torch.distributed")
    if not hasattr(distributed.TCPStore, "check"):
        raise UnsuitableTorchError(f"torch {version} is too old")
    return distributed


def _join(distributed: Any, setup: dict[str, Any], reply: Callable[..., None]) -> Any:
    """Keep trying, since rank 0 may start last, and its name may resolve late."""
    timeout, started = datetime.timedelta(seconds=_CONNECT_SECONDS), time.monotonic()
    reply(waiting=_NO_CONNECTION)
    while True:
        try:
            # torch may wait without end for another program's answer, so test the port first.
            socket.create_connection(tuple(setup["address"]), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError):  # the second, for an invalid host name
            reply(waiting=_NO_CONNECTION)
        else:
            reply(waiting="its port is open, but another program seems to be listening there")
            with contextlib.suppress(RuntimeError, OSError):
                store = distributed.TCPStore(*setup["address"], is_master=False, timeout=timeout)
                if store.check(["preflight"]):
                    if store.add(f"joined {setup['rank']}", 1) == 1:
                        reply(joined_after=time.monotonic() - started)
                        return store
                    reply(waiting=f"a host of rank {setup['rank']} has joined there already")
        time.sleep(1)


def _open(distributed: Any, setup: dict[str, Any], reply: Callable[..., None]) -> Any:
    if setup["rank"]:
        reply(ready=True)
        return _join(distributed, setup, reply)
    if setup["hosts"] == 1:
        reply(ready=True)
        threading.Event().wait()  # no other host will connect, so no port is opened
    reply(step="listen")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (hard_limit, hard_limit)
    )  # every rank has a connection
    port = setup["address"][1]
    store = distributed.TCPStore("localhost", port, is_master=True, wait_for_workers=False)
    store.set("preflight", "")
    reply(ready=True)
    return store


def serve(requests: Iterator[dict[str, Any]], reply: Callable[..., None]) -> None:
    setup = next(requests)
    outbox: collections.deque[dict[str, Any]] = collections.deque()
    threading.Thread(target=outbox.extend, args=(requests,), daemon=True).start()
    store = _open(_import_distributed(reply), setup, reply)
    reply(step="relay")
    store.set_timeout(datetime.timedelta(days=1))  # the supervisor has the deadline
    rank, hosts = setup["rank"], setup["hosts"]
    peers = [0] if rank else range(1, hosts)
    sent, received = [0] * hosts, [0] * hosts
    while True:
        while outbox:
            request = outbox.popleft()
            to, message = request["to"], request["text"]
            for start in range(0, len(message), _PIECE):
                store.set(key := f"{rank}>{to} {sent[to]}", message[start : start + _PIECE])
                store.check([key])  # otherwise TCP would join the pieces into larger packets
                sent[to] += 1
        for peer in peers:
            for _ in range(_PIECES_AT_ONCE):
                if not store.check([key := f"{peer}>{rank} {received[peer]}"]):
                    break
                reply(peer=peer, text=store.get(key)[:_PIECE].decode("ascii", "replace"))
                store.delete_key(key)
                received[peer] += 1
        time.sleep(max(0.02, hosts / _POLLS_PER_SECOND) if rank else 0.02)
