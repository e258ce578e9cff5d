"""`--logger icebed`: passes Snakemake's events to the `icebed` command, which runs it in its own process."""

from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        from icebed.cli.monitor import Monitor

        self.monitor = Monitor.current
        self.monitor.restore_stderr()

    @property
    def writes_to_stream(self) -> bool:
        """True replaces Snakemake's own log on the terminal."""
        return not self.monitor.show_log

    def emit(self, record: LogRecord) -> None:
        self.monitor.record_event(record)
