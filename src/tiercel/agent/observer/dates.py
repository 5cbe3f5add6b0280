"""The local day, in each time zone that the process was in. A test can set its own, as Django's settings do."""

from __future__ import annotations

from .seen import Seen

DAY = 86400


def watch(seen: Seen) -> None:
    # Taken before any test can stop the clock, and kept where freezegun does not look for them.
    from time import localtime, time

    now = int(time())

    def look() -> None:
        local = localtime(now)
        first = now - (local.tm_hour * 3600 + local.tm_min * 60 + local.tm_sec)
        last = first + DAY
        # A day on which the clocks go forward is shorter. One on which they go back is only cut short here.
        first += max(0, local.tm_gmtoff - localtime(first).tm_gmtoff)
        last -= max(0, localtime(last).tm_gmtoff - local.tm_gmtoff)
        seen.days.add((first, last))

    def variable_changing(event: str, arguments: tuple[object, ...]) -> None:
        if arguments[0] in (b"TZ", "TZ"):
            look()  # at the zone that is being left

    seen.guarded(look)()
    seen.listen(("os.putenv", "os.unsetenv"), variable_changing)
    seen.before_saving.append(look)
