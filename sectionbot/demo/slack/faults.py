"""A test orders faults in advance, and fails if one of them never fires."""

import math
from dataclasses import dataclass

FOREVER = math.inf


@dataclass
class Fault:
    method: str
    times: float
    status: int = 200
    error: str | None = None
    retry_after: int = 1
    delay: float = 0
    takes_effect: bool = False
    loses_answer: bool = False
    hits: int = 0
    must_fire: bool = True

    def need_not_fire(self) -> None:
        """Marks a fault with which a test shows that the app does without a method."""
        self.must_fire = False


class Faults:
    """`method` is a Web API method, `response_url`, or `*` for all. `times=FOREVER` lasts until `clear()`."""

    def __init__(self) -> None:
        self._ordered: list[Fault] = []

    def rate_limit(self, method: str, *, times: float = 1, retry_after: int = 1) -> Fault:
        return self._order(Fault(method, times, status=429, retry_after=retry_after))

    def server_error(self, method: str, *, times: float = 1, status: int = 500, takes_effect: bool = False) -> Fault:
        return self._order(Fault(method, times, status=status, takes_effect=takes_effect))

    def refuse(self, method: str, error: str, *, times: float = 1, takes_effect: bool = False) -> Fault:
        """Answers `ok: false` with this error code."""
        return self._order(Fault(method, times, error=error, takes_effect=takes_effect))

    def lose_answer(self, method: str, *, times: float = 1) -> Fault:
        """Carries the call out, then drops the connection."""
        return self._order(Fault(method, times, takes_effect=True, loses_answer=True))

    def delay(self, method: str, seconds: float, *, times: float = 1) -> Fault:
        """Carries the call out at once, and answers late."""
        return self._order(Fault(method, times, delay=seconds, takes_effect=True))

    def deliver_twice(self, *, times: float = 1) -> Fault:
        """Sends the app the next click, submission, command or event twice."""
        return self._order(Fault("deliver twice", times))

    def clear(self) -> None:
        for fault in self._ordered:
            fault.times = 0

    def check_that_all_fired(self) -> None:
        if idle := [fault for fault in self._ordered if fault.must_fire and not fault.hits]:
            raise AssertionError(f"These Slack faults never fired: {idle}")

    def _order(self, fault: Fault) -> Fault:
        self._ordered.append(fault)
        return fault

    def take(self, *names: str) -> Fault | None:
        for fault in self._ordered:
            if fault.method in names and fault.times > 0:
                fault.times -= 1
                fault.hits += 1
                return fault
        return None
