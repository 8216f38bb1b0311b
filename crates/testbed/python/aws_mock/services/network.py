"""Subnets and security groups."""

from collections import Counter
from ipaddress import ip_network

from ..account import Account
from ..calls import Json
from ..listing import matching, named

ADDRESSES_THAT_AWS_KEEPS = 5
SUBNET_FILTERS = {
    "availability-zone": "AvailabilityZone",
    "availability-zone-id": "AvailabilityZoneId",
    "cidr-block": "CidrBlock",
    "state": "State",
    "subnet-id": "SubnetId",
    "vpc-id": "VpcId",
}
GROUP_FILTERS = {"group-id": "GroupId", "group-name": "GroupName", "owner-id": "OwnerId", "vpc-id": "VpcId"}


def subnets(account: Account) -> dict[str, Json]:
    """By ID. An instance holds one address until it has terminated."""
    taken = Counter(machine["SubnetId"] for machine in account.live_machines())
    taken.update(account.addresses_taken)
    found = {subnet["SubnetId"]: subnet for subnet in account.moto.call("ec2", "DescribeSubnets")["Subnets"]}
    for id, subnet in found.items():
        size = ip_network(subnet["CidrBlock"]).num_addresses
        subnet["AvailableIpAddressCount"] = size - ADDRESSES_THAT_AWS_KEEPS - taken[id]
    return found


def describe_subnets(account: Account, params: Json) -> Json:
    found = named(subnets(account).values(), "SubnetId", params.get("SubnetIds"), "InvalidSubnetID.NotFound")
    return {"Subnets": matching(found, params, SUBNET_FILTERS)}


def describe_groups(account: Account, params: Json) -> Json:
    groups = account.moto.call("ec2", "DescribeSecurityGroups")["SecurityGroups"]
    found = named(groups, "GroupId", params.get("GroupIds"), "InvalidGroup.NotFound")
    return {"SecurityGroups": matching(found, params, GROUP_FILTERS)}
