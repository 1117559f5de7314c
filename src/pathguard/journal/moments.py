"""The ways to say "since when"."""

import time
from datetime import date, datetime
from datetime import time as time_of_day

from pathguard.base.display import quoted
from pathguard.policy import values

Moment = datetime | float | str


def seconds_since_epoch(moment: Moment) -> float:
    if not isinstance(moment, str):
        return moment.timestamp() if isinstance(moment, datetime) else float(moment)
    text = moment.strip()
    try:
        if text[-1:].isalpha() and ":" not in text:
            return time.time() - (values.duration(text.removesuffix("ago")) or 0)
        if "-" in text[:5]:
            return datetime.fromisoformat(text).timestamp()
        if ":" in text:
            return datetime.combine(date.today(), time_of_day.fromisoformat(text.zfill(5))).timestamp()
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{quoted(moment)} is not a time. Write it like 10m, 2h, 14:30 or '2026-03-01 14:30'.")
