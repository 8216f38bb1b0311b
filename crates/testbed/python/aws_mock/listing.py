"""Filters and pages, as EC2 documents them."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .calls import AwsError, Json, tags_of


def matching(resources: Iterable[Json], params: Json, paths: Mapping[str, str]) -> list[Json]:
    """Those that pass every filter. `paths` leads from a filter's name to its field, such as `State.Name`."""
    kept = list(resources)
    for each in params.get("Filters", []):
        name = each.get("Name", "")
        if name not in paths and name not in ("tag-key", "tag-value") and not name.startswith("tag:"):
            raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")
        patterns = [_pattern(value) for value in each.get("Values", [])]
        kept = [
            resource
            for resource in kept
            if any(pattern.fullmatch(value) for value in _values(resource, name, paths) for pattern in patterns)
        ]
    return kept


def _pattern(value: str) -> re.Pattern[str]:
    wildcards = {"*": ".*", "?": ".?"}
    tokens = re.findall(r"\\.|.", value, re.DOTALL)
    return re.compile("".join(wildcards.get(token, re.escape(token[-1])) for token in tokens), re.DOTALL)


def _values(resource: Json, name: str, paths: Mapping[str, str]) -> list[str]:
    if name in paths:
        found: list[Any] = [resource]
        for key in paths[name].split("."):
            children = [parent[key] for parent in found if key in parent]
            found = [item for child in children for item in (child if isinstance(child, list) else [child])]
        return [str(value).lower() if isinstance(value, bool) else str(value) for value in found]
    tags = tags_of(resource)
    if name.startswith("tag:"):
        return [value for key, value in tags.items() if key == name.removeprefix("tag:")]
    return list(tags if name == "tag-key" else tags.values())


def named(resources: Iterable[Json], key: str, wanted: list[str] | None, not_found_code: str) -> list[Json]:
    """Those whose `key` is wanted, or all if none is named. One unknown name fails the call."""
    if not wanted:
        return list(resources)
    found = [resource for resource in resources if resource[key] in wanted]
    if missing := sorted(set(wanted) - {resource[key] for resource in found}):
        raise not_found(not_found_code, missing)
    return found


def not_found(code: str, missing: list[str]) -> AwsError:
    noun = "instance ID" if code == "InvalidInstanceID.NotFound" else "ID"
    if len(missing) == 1:
        return AwsError(code, f"The {noun} '{missing[0]}' does not exist")
    return AwsError(code, f"The {noun}s '{', '.join(missing)}' do not exist")


def page(items: list[Any], token: str | None, size: int | None) -> tuple[list[Any], str | None]:
    """One page, and the token of the next."""
    try:
        start = int(base64.b64decode(token, validate=True)) if token else 0
    except ValueError as error:
        raise AwsError("InvalidPaginationToken", f"The token '{token}' is not valid") from error
    end = start + size if size else len(items)
    return items[start:end], base64.b64encode(str(end).encode()).decode() if end < len(items) else None
