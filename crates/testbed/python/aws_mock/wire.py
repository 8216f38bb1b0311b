"""HTTP to calls, and results back to HTTP, by AWS's API models."""

import json
import re
import uuid
from dataclasses import dataclass, field
from email.message import Message
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from moto.core.parse import EC2QueryParser, JSONParser, QueryParser
from moto.core.serialize import SERIALIZERS
from moto.core.utils import get_service_model

from .calls import AwsError, Call, Json

PROTOCOLS = {
    "arc-zonal-shift": "rest-json",
    "ec2": "ec2",
    "eks": "rest-json",
    "events": "json",
    "iam": "query",
    "pricing": "json",
    "savingsplans": "rest-json",
    "servicequotas": "json",
    "sqs": "json",
    "ssm": "json",
    "sts": "query",
}


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    headers: dict[str, str] = field(default_factory=dict)


@cache
def model(service: str) -> Any:
    """`service` is as requests are signed for it."""
    return get_service_model("service-quotas" if service == "servicequotas" else service)


def decode(method: str, target: str, headers: Message, body: bytes) -> Call:
    scope = re.search(r"/([\w-]+)/aws4_request", headers.get("Authorization", ""))
    # Only the exchange of a web identity token is sent unsigned.
    service = scope[1] if scope else "sts"
    protocol = PROTOCOLS[service]
    if protocol == "rest-json":
        return _route(service, method, urlsplit(target).path, body)
    if protocol == "json":
        operation = headers["X-Amz-Target"].rpartition(".")[2]
        return Call(service, operation, JSONParser(model(service).operation_model(operation)).parse({"body": body}))
    values = dict(parse_qsl(body.decode(), keep_blank_values=True))
    parser = EC2QueryParser if protocol == "ec2" else QueryParser
    operation = values["Action"]
    return Call(service, operation, parser(model(service).operation_model(operation)).parse({"values": values}))


def _route(service: str, method: str, path: str, body: bytes) -> Call:
    for operation in model(service).operation_names:
        http = model(service).operation_model(operation).http
        match = re.fullmatch(re.sub(r"\{(\w+)\+?\}", r"(?P<\1>[^/]+)", http["requestUri"]), path)
        if match and http["method"] == method:
            in_path = {name: unquote(value) for name, value in match.groupdict().items()}
            return Call(service, operation, json.loads(body or b"{}") | in_path)
    raise LookupError(f"{service} has no operation at {method} {path}")


def encode(call: Call, result: Json) -> Reply:
    serializer = SERIALIZERS[PROTOCOLS[call.service]](model(call.service).operation_model(call.operation))
    reply = serializer.serialize(result)
    return Reply(reply["status_code"], reply["body"], reply["headers"])


def encode_error(call: Call, error: AwsError) -> Reply:
    request_id = uuid.uuid4()
    fields = f"<Code>{escape(error.code)}</Code><Message>{escape(error.message)}</Message>"
    party = "Sender" if error.status < 500 else "Receiver"
    headers = {"Content-Type": "text/xml"}
    match PROTOCOLS[call.service]:
        case "ec2":
            body = f"<Response><Errors><Error>{fields}</Error></Errors><RequestID>{request_id}</RequestID></Response>"
        case "query":
            inside = f"<Error><Type>{party}</Type>{fields}</Error><RequestId>{request_id}</RequestId>"
            body = f"<ErrorResponse>{inside}</ErrorResponse>"
        case _:
            body = json.dumps({"__type": error.code, "message": error.message})
            headers = {"Content-Type": "application/json", "X-Amzn-ErrorType": error.code}
            if error.query_code:
                headers["X-Amzn-Query-Error"] = f"{error.query_code};{party}"
    return Reply(error.status, body, headers)
