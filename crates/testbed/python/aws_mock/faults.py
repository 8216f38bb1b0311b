"""Failures that a test has asked for."""

import json
from dataclasses import dataclass, field
from typing import Literal

from .calls import AwsError, Call

Effect = Literal["throttle", "error", "hang", "lose_reply", "hold_reply"]


@dataclass
class Fault:
    action: str
    effect: Effect
    status: int
    code: str
    # `None` is without end.
    times: int | None
    containing: str

    def strikes(self, call: Call) -> bool:
        return (
            self.action in (call.action, "*")
            and self.times != 0
            and not call.is_dry_run
            and self.containing in json.dumps(call.params, default=str)
        )


@dataclass
class Faults:
    pending: list[Fault] = field(default_factory=list)

    def take(self, call: Call) -> Fault | None:
        """The oldest that strikes this call."""
        fault = next((fault for fault in self.pending if fault.strikes(call)), None)
        if fault and fault.times is not None:
            fault.times -= 1
        return fault


def throttled(service: str) -> AwsError:
    match service:
        case "ec2":
            return AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
        case "iam" | "sts":
            return AwsError("Throttling", "Rate exceeded")
        case "eks" | "arc-zonal-shift":
            return AwsError("ThrottlingException", "Rate exceeded", 429)
        case _:
            return AwsError("ThrottlingException", "Rate exceeded")
