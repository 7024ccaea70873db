"""Durations, as status prints them."""

from datetime import timedelta


def hours_or_days(time: timedelta) -> str:
    """Clocks differ, so a time that is just past may seem to lie ahead. It counts as none."""
    hours, minutes = divmod(max(time // timedelta(minutes=1), 0), 60)
    return f"{time.days}d" if time.days >= 2 else f"{hours}h{minutes:02}m"
