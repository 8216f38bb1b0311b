"""The interruption queue."""

import json
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

from ..account import Account
from ..backend import ACCOUNT_ID, REGION
from ..calls import AwsError, Json


def get_url(account: Account, params: Json) -> Json:
    """The URL is on loopback, in case a client sends to it."""
    return {"QueueUrl": account.url + urlsplit(account.moto.call("sqs", "GetQueueUrl", **params)["QueueUrl"]).path}


def receive(account: Account, params: Json) -> Json:
    """One look. The gateway does the waiting, so that other calls go on meanwhile."""
    if not 0 <= params.get("WaitTimeSeconds", 0) <= 20:
        raise AwsError("InvalidParameterValue", "WaitTimeSeconds must be from 0 to 20")
    return account.moto.call("sqs", "ReceiveMessage", **(params | {"WaitTimeSeconds": 0}))


def list_rule_names(account: Account, params: Json) -> Json:
    """The gateway does the paging."""
    return account.moto.call("events", "ListRuleNamesByTarget", TargetArn=params["TargetArn"])


def event(source: str, detail_type: str, resources: list[str], detail: Json) -> str:
    """As EventBridge delivers it."""
    return json.dumps(
        {
            "version": "0",
            "id": str(uuid.uuid4()),
            "detail-type": detail_type,
            "source": source,
            "account": ACCOUNT_ID,
            "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "region": REGION,
            "resources": resources,
            "detail": detail,
        }
    )
