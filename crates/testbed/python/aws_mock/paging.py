"""Which actions answer in pages, and how large those may be."""

from typing import NamedTuple

from .calls import AwsError, Call, Json
from .listing import page


class Paging(NamedTuple):
    items: str
    smallest: int
    largest: int
    # Without a requested size, some actions give everything at once.
    default: int | None = None


PAGED = {
    "ec2:DescribeCapacityReservations": Paging("CapacityReservations", 1, 1000),
    "ec2:DescribeImages": Paging("Images", 5, 1000),
    "ec2:DescribeInstanceStatus": Paging("InstanceStatuses", 5, 1000, 1000),
    "ec2:DescribeInstanceTypeOfferings": Paging("InstanceTypeOfferings", 5, 1000, 1000),
    "ec2:DescribeInstanceTypes": Paging("InstanceTypes", 5, 100, 100),
    "ec2:DescribeInstances": Paging("Reservations", 5, 1000),
    "ec2:DescribeLaunchTemplates": Paging("LaunchTemplates", 1, 200, 200),
    "ec2:DescribeSecurityGroups": Paging("SecurityGroups", 5, 1000),
    "ec2:DescribeSpotPriceHistory": Paging("SpotPriceHistory", 1, 1000, 1000),
    "ec2:DescribeSubnets": Paging("Subnets", 5, 1000),
    "events:ListRuleNamesByTarget": Paging("RuleNames", 1, 100, 100),
    "iam:ListInstanceProfiles": Paging("InstanceProfiles", 1, 1000, 100),
    "pricing:GetProducts": Paging("PriceList", 1, 100, 100),
    "savingsplans:DescribeSavingsPlanRates": Paging("searchResults", 1, 1000, 1000),
    "savingsplans:DescribeSavingsPlans": Paging("savingsPlans", 1, 1000, 1000),
}
# The names of a page's size and token, where they are not EC2's.
KEYS = {"events": ("Limit", "NextToken"), "iam": ("MaxItems", "Marker"), "savingsplans": ("maxResults", "nextToken")}

ID_LISTS = ("GroupIds", "ImageIds", "InstanceIds", "SubnetIds")


def paginate(call: Call, result: Json, cap: int | None) -> Json:
    """Cuts a whole listing down to the page asked for. AWS may always send less than was asked, as `cap` does."""
    if not (paging := PAGED.get(call.action)):
        return result
    size_key, token_key = KEYS.get(call.service, ("MaxResults", "NextToken"))
    size = call.params.get(size_key)
    if size is not None:
        if not paging.smallest <= size <= paging.largest:
            expected = f"Expecting a value between {paging.smallest} and {paging.largest}."
            raise AwsError("InvalidParameterValue", f"Value ({size}) for parameter {size_key} is invalid. {expected}")
        for ids in ID_LISTS:
            if ids in call.params:
                message = f"The parameter {ids} cannot be used with the parameter {size_key}"
                raise AwsError("InvalidParameterCombination", message)
    size = size or paging.default
    items, token = page(result[paging.items], call.params.get(token_key), min(size, cap) if size and cap else size)
    # The last page of spot prices has an empty token, where other listings have none.
    last_token = "" if call.operation == "DescribeSpotPriceHistory" else None
    more = {"IsTruncated": token is not None} if call.service == "iam" else {}
    return result | {paging.items: items, token_key: token or last_token} | more
