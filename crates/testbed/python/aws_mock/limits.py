"""EC2's documented limits on one request."""

import base64

from .calls import AwsError, Call, Json

MAX_TAGS = 50
MAX_USER_DATA_BYTES = 16 * 1024
MAX_LIST_LENGTHS = {
    "CreateFleet": ("LaunchTemplateConfigs", 50),
    "CreateTags": ("Resources", 1000),
    "DescribeInstanceStatus": ("InstanceIds", 100),
    "DescribeInstanceTypes": ("InstanceTypes", 100),
    "TerminateInstances": ("InstanceIds", 1000),
}


def check(call: Call) -> None:
    if call.service != "ec2":
        return
    params = call.params
    template_data = params.get("LaunchTemplateData", {})
    _check_filters(params.get("Filters", []))
    _check_user_data(template_data.get("UserData", ""))
    for tagged in [params, *params.get("TagSpecifications", []), *template_data.get("TagSpecifications", [])]:
        _check_tags(tagged.get("Tags", []))
    if call.operation in MAX_LIST_LENGTHS:
        name, most = MAX_LIST_LENGTHS[call.operation]
        _require(len(params.get(name, [])) <= most, f"{name} may have at most {most} items")
    token, longest = params.get("ClientToken", ""), 128 if call.operation == "CreateLaunchTemplate" else 64
    _require(token.isascii() and len(token) <= longest, f"ClientToken may have at most {longest} ASCII characters")


def check_tag_count(count: int) -> None:
    _require(count <= MAX_TAGS, f"A resource may have at most {MAX_TAGS} tags", "TagLimitExceeded")


def _check_filters(filters: list[Json]) -> None:
    values = [value for each in filters for value in each.get("Values", [])]
    _require(len(filters) <= 50, "The maximum number of filters is 50", "FilterLimitExceeded")
    _require(len(values) <= 200, "The maximum number of filter values is 200", "FilterLimitExceeded")
    _require(all(len(value) <= 255 for value in values), "A filter value may have at most 255 characters")


def _check_user_data(encoded: str) -> None:
    try:
        size = len(base64.b64decode(encoded, validate=True))
    except ValueError as error:
        raise AwsError("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from error
    message = f"User data is limited to {MAX_USER_DATA_BYTES} bytes."
    _require(size <= MAX_USER_DATA_BYTES, message, "InvalidUserData.Malformed")


def _check_tags(tags: list[Json]) -> None:
    check_tag_count(len(tags))
    keys = [tag.get("Key", "") for tag in tags]
    _require(len(set(keys)) == len(keys), "Duplicate tag key specified")
    for key, tag in zip(keys, tags, strict=True):
        _require(1 <= len(key) <= 127, f"Tag key '{key}' must have 1 to 127 characters")
        _require(len(tag.get("Value", "")) <= 256, f"The value of tag '{key}' may have at most 256 characters")
        _require(not key.lower().startswith("aws:"), "Tag keys starting with 'aws:' are reserved for internal use")


def _require(holds: bool, message: str, code: str = "InvalidParameterValue") -> None:
    if not holds:
        raise AwsError(code, message)
