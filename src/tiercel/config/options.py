"""What a caller can choose about a run."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Driver = Literal["auto", "native", "ctrace", "sysmon", "nothing"]


class Options(Struct, frozen=True, kw_only=True):
    """Each field is the `tiercel test` option of the same name."""

    footprint: str | None = None
    coverage: bool = True
    coverage_driver: Driver = "auto"
    env: Literal["isolated", "current"] = "isolated"
    pytest_args: tuple[str, ...] = ()
    batch_timeout: float | None = None
    diagnose: bool = False
    junit: str | None = None
    resume: bool = False
    fresh: bool = False
    base: str | None = None
    coverage_report: tuple[str, ...] = ()
    coverage_diff: str | None = None
    grep: str | None = None
    failed: bool = False
    fail_fast: bool = False
    retries: int = 0
    capture: bool = True
    verbose: int = 0
    shard: tuple[int, int] | None = None
    durations: str | None = None
    allure: bool = False
    allure_dir: str | None = None
    census: bool = False
    """The run only asks pytest which cases there are, so what becomes of its pieces says nothing of them."""
    release: bool = False
    """As under `build`: no environment variable can weaken the run."""

    @property
    def measures(self) -> bool:
        return self.coverage and self.coverage_driver != "nothing"
