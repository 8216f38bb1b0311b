"""The way of one call: rates, log, faults, limits, permissions, and then its service."""

import json
import threading
import time
import traceback
from datetime import UTC, datetime
from typing import Literal

from . import limits, policy, wire
from .account import Account, after, has_come
from .calls import AwsError, Call, Json
from .faults import Faults, throttled
from .paging import paginate
from .services import carry_out

QUEUE_POLL_SECONDS = 0.2


class Gateway:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.faults = Faults()
        self.denied: set[str] = set()
        self.allowed: set[str] = set()
        self.log: list[Json] = []
        # moto is not safe for threads. Nothing waits while it holds this.
        self.lock = threading.Lock()

    def answer(self, call: Call) -> wire.Reply | Literal["close", "silence"]:
        entry: Json = {"action": call.action, "params": call.params, "error": None, "fault": None}
        try:
            return self._answer(call, entry)
        finally:
            print(datetime.now(UTC).time(), json.dumps(entry, default=str), flush=True)

    def _answer(self, call: Call, entry: Json) -> wire.Reply | Literal["close", "silence"]:
        # Tokens are taken on arrival. Calls that were well spaced would leave the wait for the lock all at once.
        is_admitted = self.account.buckets.admit(call)
        with self.lock:
            self.log.append(entry)
            fault = self.faults.take(call)
            effect = entry["fault"] = fault.effect if fault else None
        if effect == "hang":
            return "silence"
        try:
            if fault and effect == "error":
                raise AwsError(fault.code, "The request failed.", fault.status)
            if effect == "throttle" or not is_admitted:
                raise throttled(call.service)
            reply = wire.encode(call, self._result(call))
        except AwsError as error:
            entry["error"] = str(error)
            reply = wire.encode_error(call, error)
        except Exception as error:
            traceback.print_exc()
            failure = AwsError("MockFailure", repr(error), 501)
            entry["error"] = str(failure)
            reply = wire.encode_error(call, failure)
        if effect == "lose_reply":
            return "close"
        return "silence" if effect == "hold_reply" else reply

    def _result(self, call: Call) -> Json:
        with self.lock:
            limits.check(call)
            policy.authorize(self.account, call, self.denied, self.allowed)
            result = carry_out(self.account, call)
        end_of_long_poll = after(call.params.get("WaitTimeSeconds", 0))
        while not result.get("Messages") and not has_come(end_of_long_poll):
            time.sleep(QUEUE_POLL_SECONDS)
            with self.lock:
                result = carry_out(self.account, call)
        return paginate(call, result, self.account.settings.page_size)
