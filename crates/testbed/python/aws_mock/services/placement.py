"""Placement groups."""

from ..account import Account
from ..backend import ACCOUNT_ID, REGION
from ..calls import AwsError, Json
from ..listing import matching, named

UNKNOWN = "InvalidPlacementGroup.Unknown"
SPREAD_INSTANCES_PER_ZONE = 7
FILTERS = {"group-arn": "GroupArn", "group-name": "GroupName", "state": "State", "strategy": "Strategy"}


def add(account: Account, fields: Json) -> str:
    id = f"pg-{len(account.placement_groups) + 1:017x}"
    arn = f"arn:aws:ec2:{REGION}:{ACCOUNT_ID}:placement-group/{fields['GroupName']}"
    account.placement_groups[id] = {"GroupArn": arn, "GroupId": id, "State": "available"} | fields
    return id


def describe(account: Account, params: Json) -> Json:
    found = named(account.placement_groups.values(), "GroupId", params.get("GroupIds"), UNKNOWN)
    found = named(found, "GroupName", params.get("GroupNames"), UNKNOWN)
    return {"PlacementGroups": matching(found, params, FILTERS)}


def place(account: Account, asked: Json, zone: str) -> Json:
    """The `Placement` of a new instance."""
    placement = {"AvailabilityZone": zone, "GroupName": "", "Tenancy": asked.get("Tenancy", "default")}
    key = "GroupId" if "GroupId" in asked else "GroupName"
    if not asked.get(key):
        return placement
    [group] = named(account.placement_groups.values(), key, [asked[key]], UNKNOWN)
    placements = (machine["Placement"] for machine in account.live_machines())
    zones = [each["AvailabilityZone"] for each in placements if each.get("GroupId") == group["GroupId"]]
    if group["Strategy"] == "spread" and zones.count(zone) >= SPREAD_INSTANCES_PER_ZONE:
        message = "You've reached the limit of instances in this spread placement group."
        raise AwsError("InsufficientInstanceCapacity", message)
    if group["Strategy"] == "cluster" and zones and zone not in zones:
        raise AwsError("InvalidParameterValue", f"The placement group is in the Availability Zone {zones[0]}")
    if group["Strategy"] == "partition":
        placement["PartitionNumber"] = asked.get("PartitionNumber", len(zones) % group["PartitionCount"] + 1)
    return placement | {"GroupId": group["GroupId"], "GroupName": group["GroupName"]}
