"""moto's server, called in process."""

from typing import Any

from botocore import xform_name
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError, ParamValidationError
from botocore.handlers import json_decode_policies
from botocore.session import Session
from moto.core.botocore_stubber import MockRawResponse
from moto.moto_server.werkzeug_app import create_backend_app

from .calls import AwsError, Json

ACCOUNT_ID = "123456789012"
REGION = "us-east-1"


class Moto:
    def __init__(self, url: str) -> None:
        self._url = url
        self._session = Session()
        # Policies are passed on as IAM sends them.
        self._session.unregister("after-call.iam", json_decode_policies)
        self._clients: dict[str, Any] = {}

    def call(self, service: str, operation: str, **params: Any) -> Json:
        if service not in self._clients:
            self._clients[service] = self._connect(service)
        try:
            result: Json = getattr(self._clients[service], xform_name(operation))(**params)
        except ParamValidationError as error:
            raise AwsError("ValidationError", str(error)) from error
        except ClientError as error:
            details, status = error.response["Error"], error.response["ResponseMetadata"]["HTTPStatusCode"]
            json_code = details.get("QueryErrorCode")
            query_code = details["Code"] if json_code else None
            raise AwsError(json_code or details["Code"], details.get("Message", ""), status, query_code) from error
        del result["ResponseMetadata"]
        return result

    def _connect(self, service: str) -> Any:
        server = create_backend_app(service).test_client()

        def send(request: Any, **_: Any) -> Any:
            headers = {
                name: value.decode() if isinstance(value, bytes) else value for name, value in request.headers.items()
            }
            reply = server.open(request.url, method=request.method, headers=headers, data=request.body)
            return AWSResponse(request.url, reply.status_code, dict(reply.headers), MockRawResponse(reply.data))

        config = Config(retries={"total_max_attempts": 1})
        client = self._session.create_client(service, REGION, endpoint_url=self._url, config=config)
        client.meta.events.register("before-send", send)
        return client
