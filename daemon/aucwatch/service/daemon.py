"""The daemon without its sockets: state, writer and sources under one config. Its methods may block."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version

from msgspec.structs import replace
from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from aucsketch import BACKEND
from aucwatch.commit.memory import no_collections
from aucwatch.commit.recorder import Recorder
from aucwatch.commit.store import Commit, Store
from aucwatch.commit.watermark import Progress
from aucwatch.commit.writer import Writer
from aucwatch.config.model import Config, Labels, ModelSettings, Settings
from aucwatch.errors import ConfigError, Failure, WritesRefused
from aucwatch.export.exposition import by_label, family, render
from aucwatch.export.metrics import report_metrics, wanted_for
from aucwatch.export.report import Report
from aucwatch.export.view import EVERYTHING, Selection, View
from aucwatch.monitor.commands import Configure
from aucwatch.monitor.reloads import check_meaning
from aucwatch.priority import ahead_of_background
from aucwatch.service.forwarders import SOURCE, Forwarders
from aucwatch.service.guards import Guards, access_of
from aucwatch.service.references import reference_files
from aucwatch.service.sources import Sources, source_name
from aucwatch.sources.check import check_sources
from aucwatch.sources.kafka.status import kafka_metrics

log = logging.getLogger(__name__)

RELEASE = version("aucwatch")
_CONFIG = "config"
_LONGEST_WAIT_FOR_FIGURES = 3.0


class Daemon:
    def __init__(
        self,
        load: Callable[[], Config],
        in_memory: bool = False,
        now: Callable[[], float] = time.time,
    ) -> None:
        """`load` reads the config, here and at each reload."""
        self._load, self.in_memory, self.now = load, in_memory, now
        self.config = load()
        self.guards = Guards(
            access_of(self.config), self.config.listen[0], None if in_memory else self.config.state_dir
        )
        self.ready = False
        self.reloaded_well = True
        self.refused_requests = Counter[str]()
        self.skipped_inference_events = 0
        self._reloading = threading.Lock()
        self._process = ProcessCollector(registry=None)

    def start(self, on_crash: Callable[[Exception], None]) -> None:
        """Recover the state, and begin to take events."""
        configure = self._configure(self.config)
        self._store = (
            Store.scratch(self.config.settings) if self.in_memory else Store.open(self.config.state_dir, self._vet)
        )
        try:
            self.engine = self._store.engine
            if self.engine.now > self.now() + self.config.settings.limits.future:
                log.warning(
                    "the state was last written at a later time than the clock shows; windows will not move until then"
                )
            self.recorder = Recorder(self._store, self.now)
            self.recorder.force(configure)
            self.recorder.resize()
            with suppress(WritesRefused):
                self._store.commit([], Commit({(_CONFIG, "path"): os.fsencode(self.config.path or "") or None}))
            # Before the first tick, which must not end a wait whose label lies unread in a source.
            self.recorder.sources = dict.fromkeys(map(source_name, self.config.sources), Progress())
            self.forwarders = Forwarders(self._store.positions(SOURCE), self.recorder.sources, self.now)
            self.recorder.tick()
        except BaseException:
            self._store.close()
            raise
        self.writer = Writer(self.recorder, on_crash)
        self._sources = Sources(self.writer)
        self._sources.run(self.config.sources)
        self.ready = True

    def _vet(self, store: Store) -> None:
        """Refuse a config before an older format has been migrated, so that there is a way back."""
        check_meaning(store.engine.history, self.config.settings)
        last, stored = os.fsdecode(store.positions(_CONFIG, if_damaged=b"").get("path", b"")), store.engine.settings
        usual = replace(stored.defaults, labels=replace(stored.defaults.labels, auto=Labels().auto)) == ModelSettings()
        if self.config.path is None and self.config.settings == Settings() and (last or stored.models or not usual):
            raise ConfigError(
                f"{self.config.state_dir} was last run with {f'the config {last}' if last else 'a config'}, and now "
                f"none is named. Add -c {last or 'FILE'}; or, to go on with the defaults, name an empty file"
            )

    def stop(self) -> None:
        with self._reloading:
            if self.ready:
                self.ready = False
                self._sources.stop()
                self.writer.stop()
                self._store.close()

    def reload(self) -> None:
        """Raises `Failure`, with the old config still running, if the new one cannot be used."""
        with self._reloading:
            if not self.ready:
                raise Failure("the daemon is starting or stopping")
            try:
                config = self._load()
                if config.forward or bool(config.tls) != bool(self.config.tls):
                    raise Failure("turning tls on or off, or forward on, takes a restart")
                guards = self.guards.renewed(access_of(config))
                self.writer.execute(self._configure(config)).result()
            except Failure as error:
                self.reloaded_well = False
                log.error("the config was not reloaded: %s", error)
                raise
            if (config.listen, config.state_dir) != (self.config.listen, self.config.state_dir):
                log.warning("listen and state_dir change only at a restart")
            self.config, self.guards, self.reloaded_well = config, guards, True
            self._sources.run(config.sources)
            log.info("the config was reloaded")

    def watch_forwarders(self) -> None:
        if self.ready:
            self.forwarders.watch(self.writer)

    def note_refusal(self, place: str, reason: str, message: str) -> None:
        self.recorder.rejections.add_request(place, reason, message, self.now())

    def _configure(self, config: Config) -> Configure:
        check_sources(config.sources)
        files, warnings = reference_files(config)
        self.reference_warnings = tuple(warnings)
        for warning in warnings:
            log.warning("%s", warning)
        return Configure(self.now(), config.settings, files)

    def view(self, selection: Selection = EVERYTHING, may_lag: bool = False) -> View:
        if not may_lag:
            self._await_recomputes()
        return View(self.engine, selection, self.hidden_models, may_lag)

    def _await_recomputes(self) -> None:
        """Those of small histories are soon done, and the reader then sees every event that was acknowledged."""
        deadline, recorder = time.monotonic() + _LONGEST_WAIT_FOR_FIGURES, self.recorder
        with suppress(WritesRefused, TimeoutError):
            while recorder.recomputes.are_awaited() and (left := deadline - time.monotonic()) > 0:
                self.writer.call(lambda: recorder.recompute(hurry=True)).result(left)
                time.sleep(0.002)

    def hidden_models(self) -> frozenset[str]:
        """Those that Kafka is rebuilding, or may have given to another daemon."""
        return frozenset().union(*(status.hidden() for status in self._sources.kafka.values()))

    def reads_from_kafka(self, model: str) -> bool:
        return any(model in status.models for status in self._sources.kafka.values())

    def metrics(self) -> Iterator[bytes]:
        self._await_recomputes()
        with no_collections(), ahead_of_background():
            yield from render(self._families(View(self.engine, hidden=self.hidden_models)))

    def _families(self, view: View) -> Iterator[Metric]:
        gauges, recorder = self.config.gauges, self.recorder
        yield from report_metrics(Report(view, wanted_for(gauges), for_gauges=True), gauges)
        yield family("build_info", "Always 1.", [({"release": RELEASE, "backend": BACKEND}, 1)])
        yield family("accepting_writes", "0 while the state cannot be written, else 1.", recorder.refusal is None)
        yield family("config_last_reload_successful", "0 if the last reload was refused, else 1.", self.reloaded_well)
        yield family(
            "refused_requests_total", "Requests refused as a whole.", by_label("reason", self.refused_requests)
        )
        yield family(
            "skipped_inference_events_total",
            "Model server events that held no prediction.",
            self.skipped_inference_events,
        )
        yield family("credentials_usable", "0 while a token or certificate file is broken, else 1.", self.guards.usable)
        yield family("forwarders", "Forwarders that hold back waits.", by_label("state", self.forwarders.counts()))
        yield family("projected_ids", "Ids that will be within their wait, at the recent rate.", recorder.projected_ids)
        yield from self._sources.metrics()
        yield from kafka_metrics(self._sources.kafka)
        yield family(
            "source_backlog",
            "1 while a source has unread events, which holds back the end of waits, else 0.",
            by_label("source", {name: progress.behind for name, progress in recorder.sources.copy().items()}),
        )
        if self._store.path:
            yield family("state_bytes", "Size of the state on disk.", self._store.size())
        yield from self._process.collect()
