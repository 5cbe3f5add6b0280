"""Stored passes lapse when the date changes, so no test may straddle that moment by chance."""

import time

DAY = 86400


def wait_out_midnight(seconds):
    """If the date, local or UTC, changes within this time, waits until it has."""
    for offset in (0, time.localtime().tm_gmtoff):
        if (left := DAY - (time.time() + offset) % DAY) < seconds:
            time.sleep(left + 0.1)
