"""Run a daemon behind its port until it is told to stop."""

import asyncio
import logging
import signal
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvloop

from aucsketch import BACKEND
from aucwatch.codec import Damaged
from aucwatch.commit.folder import damage
from aucwatch.commit.memory import share_one_heap
from aucwatch.errors import Failure
from aucwatch.service.daemon import RELEASE, Daemon
from aucwatch.web.app import build_app
from aucwatch.web.listener import listening

log = logging.getLogger(__name__)


def run(daemon: Daemon, on_ready: Callable[[str], None] = lambda _: None) -> None:
    """Serve until SIGTERM or Ctrl-C. SIGHUP reloads, once the daemon is ready."""

    def reload() -> None:
        log.info("admin: reload by SIGHUP")
        with suppress(Failure):  # It has been logged.
            daemon.reload()

    def ready(url: str) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        on_ready(url)

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_signal_handler(signal.SIGINT, stop.set)
        loop.add_signal_handler(signal.SIGHUP, loop.run_in_executor, None, reload)
        await serve(daemon, stop, ready)

    # Held back, not ignored: the config may change between its first reading and the end of a long recovery.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    share_one_heap()
    uvloop.run(main())


async def serve(daemon: Daemon, stop: asyncio.Event, on_ready: Callable[[str], None]) -> None:
    loop, crashes = asyncio.get_running_loop(), []
    # Each kind of work in these threads has a bound of its own, and together they leave one free for a scrape.
    loop.set_default_executor(ThreadPoolExecutor(12, "worker"))

    def on_crash(error: Exception) -> None:
        crashes.append(error)
        loop.call_soon_threadsafe(stop.set)

    try:
        # The port opens first, so that health checks pass during a long recovery.
        async with listening(build_app(daemon), daemon.config.listen, lambda: daemon.guards.tls) as url:
            await asyncio.to_thread(daemon.start, on_crash)
            state = "in memory only" if daemon.in_memory else f"in {daemon.config.state_dir}"
            log.info("aucwatch %s is ready on %s, with the %s core and its state %s", RELEASE, url, BACKEND, state)
            on_ready(url)
            await stop.wait()
    finally:
        await asyncio.to_thread(daemon.stop)
    if crashes and isinstance(crashes[0], Damaged | sqlite3.DatabaseError):
        raise damage(daemon.config.state_dir, crashes[0])
    if crashes:
        raise crashes[0]
    log.info("stopped")
