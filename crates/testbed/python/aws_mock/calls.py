"""A request, and the error that may answer it."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Tags = dict[str, str]


@dataclass(frozen=True)
class Call:
    service: str
    operation: str
    params: Json

    @property
    def action(self) -> str:
        """As IAM names it."""
        return f"{self.service}:{self.operation}"

    @property
    def is_dry_run(self) -> bool:
        return bool(self.params.get("DryRun"))


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400, query_code: str | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status
        # SQS also sends the code that the error had in its older protocol.
        self.query_code = query_code


def stop_if_dry_run(params: Json) -> None:
    if params.get("DryRun"):
        raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)


def tags_of(resource: Json) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in resource.get("Tags", [])}


def tag_list(tags: Tags) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_for(resource_type: str, *requests: Json) -> Tags:
    """What the `TagSpecifications` of these requests put on one type of resource. Later ones win."""
    specifications = (each for request in requests for each in request.get("TagSpecifications", []))
    return {
        key: value
        for each in specifications
        if each.get("ResourceType") == resource_type
        for key, value in tags_of(each).items()
    }
