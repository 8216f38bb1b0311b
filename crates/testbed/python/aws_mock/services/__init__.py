"""The actions that moto lacks or gets wrong. All others go straight to it."""

from collections.abc import Callable

from ..account import Account
from ..calls import AwsError, Call, Json, stop_if_dry_run
from . import (
    catalog,
    cluster,
    commitments,
    fleets,
    images,
    instances,
    network,
    placement,
    profiles,
    queue,
    quotas,
    reservations,
    templates,
)

HANDLERS: dict[str, Callable[[Account, Json], Json]] = {
    "arc-zonal-shift:GetManagedResource": cluster.get_managed_resource,
    "ec2:CreateFleet": fleets.create,
    "ec2:CreateLaunchTemplate": templates.create,
    "ec2:CreateTags": instances.create_tags,
    "ec2:DeleteLaunchTemplate": templates.delete,
    "ec2:DescribeCapacityReservations": reservations.describe,
    "ec2:DescribeImages": images.describe,
    "ec2:DescribeInstanceStatus": instances.describe_status,
    "ec2:DescribeInstanceTypeOfferings": catalog.describe_offerings,
    "ec2:DescribeInstanceTypes": catalog.describe_types,
    "ec2:DescribeInstances": instances.describe,
    "ec2:DescribeLaunchTemplates": templates.describe,
    "ec2:DescribePlacementGroups": placement.describe,
    "ec2:DescribeReservedInstances": commitments.describe_reserved,
    "ec2:DescribeSecurityGroups": network.describe_groups,
    "ec2:DescribeSpotPriceHistory": catalog.describe_spot_prices,
    "ec2:DescribeSubnets": network.describe_subnets,
    "ec2:RebootInstances": instances.reboot,
    "ec2:RunInstances": fleets.run_instances,
    "ec2:TerminateInstances": instances.terminate,
    "eks:DescribeAccessEntry": cluster.describe_access_entry,
    "eks:DescribeCluster": cluster.describe,
    "events:ListRuleNamesByTarget": queue.list_rule_names,
    "iam:CreateInstanceProfile": profiles.create,
    "iam:GetInstanceProfile": profiles.get,
    "iam:ListInstanceProfiles": profiles.list_all,
    "pricing:GetProducts": catalog.get_products,
    "savingsplans:DescribeSavingsPlanRates": commitments.describe_rates,
    "savingsplans:DescribeSavingsPlans": commitments.describe_plans,
    "servicequotas:GetServiceQuota": quotas.get,
    "sqs:GetQueueUrl": queue.get_url,
    "sqs:ReceiveMessage": queue.receive,
    "ssm:GetParameter": images.get_parameter,
}


def carry_out(account: Account, call: Call) -> Json:
    """A listing comes whole. A client token that was seen before gets the result that it got then."""
    handler = HANDLERS.get(call.action)
    if not handler:
        return account.moto.call(call.service, call.operation, **call.params)
    if call.operation.startswith("Describe"):
        stop_if_dry_run(call.params)
    token = call.params.get("ClientToken")
    if not token or call.is_dry_run:
        return handler(account, call.params)
    if (call.action, token) not in account.replays:
        account.replays[call.action, token] = (call.params, handler(account, call.params))
    params, result = account.replays[call.action, token]
    if params != call.params:
        message = "The request uses the same client token as a previous, but non-identical request."
        raise AwsError("IdempotentParameterMismatch", message)
    return result
