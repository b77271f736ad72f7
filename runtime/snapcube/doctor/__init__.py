"""What `snapcube doctor` looks at. Each check yields findings, and raises nothing."""

from typing import NamedTuple


class Finding(NamedTuple):
    topic: str
    fact: str
    remedy: str = ""
    is_fault: bool = False  # otherwise the remedy is advice, for those who need that part

    def __str__(self) -> str:
        mark = "FAULT" if self.is_fault else "note" if self.remedy else "ok"
        remedy = f"\n{'':20}-> {self.remedy}" if self.remedy else ""
        return f"{mark:6}{self.topic:14}{self.fact}{remedy}"
