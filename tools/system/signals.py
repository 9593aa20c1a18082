"""The signals that ask a host to stop."""

import signal


def stop_signals() -> list[signal.Signals]:
    """SIGHUP is left out if the process was started with it ignored, as `nohup` does."""
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_nohup else [signal.SIGHUP])]
