"""Behaviours of the real service that can be switched on, for tests and lessons."""

from dataclasses import dataclass


@dataclass
class Quirks:
    gone_status: int = 400
    """The status for an unknown `previous_interaction_id`: 400, 403 or 404."""
    reject_signatures: bool = False
    """Refuse every history that holds a signature."""
    requests_per_minute: int = 0
    """Answer 429 beyond this rate, with a burst of one second's worth."""
    event_ids: bool = True
    """Give the deltas of background model streams an `event_id`."""
    ignore_last_event_id: bool = False
    """Replay a resumed stream from its start."""
    stream_events: int = 0
    """Cut each stream of a background run after this many events, as the service does near 600 s."""
    stream_fault: str = "cut"
    """How it is cut: any `kind` of a script's fault."""
    reconnect_gap: float = 0.0
    """Refuse a second stream of one run, or a reconnection within this many seconds."""
    refuse_streams: bool = False
    """Refuse every GET with `stream=true`, so that only polling works."""
    get_status: int = 0
    """Answer every GET of an interaction with this status."""
    refuse_cancel: bool = False
    cancel_lag: float = 0.0
    """Seconds for which a cancelled run still reads `in_progress`."""
    create_delay: float = 0.0
    """Seconds between starting a background run and replying with its id."""
    streamed_usage: bool = True
    """Include usage in a background run's last event."""
    delete_status: int = 0
    """Answer every DELETE with this status."""
