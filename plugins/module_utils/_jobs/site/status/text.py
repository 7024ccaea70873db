"""Durations, as status prints them."""

from datetime import timedelta

from ...._base.waiting import duration


def hours_or_days(time: timedelta) -> str:
    """For a table. Clocks differ, so a time that is just past may seem to lie ahead. It counts as none."""
    hours, minutes = divmod(max(time // timedelta(minutes=1), 0), 60)
    if time.days >= 2:
        return f"{time.days}d"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m"


def age_in_words(age: timedelta) -> str:
    """For a sentence."""
    if age.days >= 2:
        return f"{age.days} days"
    minutes = age // timedelta(minutes=1)
    return duration(minutes * 60) if minutes > 0 else "less than a minute"
