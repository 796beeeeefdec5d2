"""Private. Captures what this process logs, for `watch` and the notebook extension."""

from logtriage.live.capture.watching import Watch, watch

__all__ = ["Watch", "watch"]
