"""What the IAM policy that Karpenter's users install allows its controller, conditions included."""

from collections.abc import Iterator
from contextlib import suppress

from .account import Account
from .backend import ACCOUNT_ID, REGION
from .calls import AwsError, Call, Json, Tags, tags_for, tags_of
from .services import templates

DESCRIBED = (
    "CapacityReservations Images Instances InstanceStatus InstanceTypeOfferings InstanceTypes LaunchTemplates "
    "PlacementGroups SecurityGroups SpotPriceHistory Subnets"
)
UNCONDITIONAL = {f"ec2:Describe{kind}" for kind in DESCRIBED.split()} | {
    "iam:GetInstanceProfile",
    "iam:ListInstanceProfiles",
    "pricing:GetProducts",
    # These two need no permission.
    "sts:AssumeRoleWithWebIdentity",
    "sts:GetCallerIdentity",
}
CLUSTER_NAME = "eks:eks-cluster-name"
TAGS_ADDED_LATER = {CLUSTER_NAME, "karpenter.sh/nodeclaim", "Name"}

# An action, the resource that it is done to, and whether the policy allows that.
Need = tuple[str, str, bool]


def authorize(account: Account, call: Call, denied: set[str], added: set[str]) -> None:
    """`denied` holds `ACTION` or `ACTION on RESOURCE`. `added` are the actions allowed beyond the policy."""
    for action, resource, allowed in _needs(account, call):
        is_denied = action in denied or f"{action} on {resource}" in denied
        if is_denied or (account.settings.stock_policy and not allowed and action not in added):
            raise _refusal(call.service, action, resource)


def _needs(account: Account, call: Call) -> Iterator[Need]:
    action, params, settings = call.action, call.params, account.settings
    match action:
        case "ec2:CreateLaunchTemplate":
            yield from _create(account, action, "launch-template", tags_for("launch-template", params))
        case "ec2:CreateFleet":
            yield from _create(account, action, "fleet", tags_for("fleet", params))
            yield action, "launch-template/*", True
            for config in params.get("LaunchTemplateConfigs", []):
                yield from _launch(account, params, config.get("LaunchTemplateSpecification", {}))
        case "ec2:RunInstances":
            yield from _launch(account, params, params.get("LaunchTemplate", {}))
        case "ec2:CreateTags":
            tags = tags_of(params)
            fits = tags.keys() <= TAGS_ADDED_LATER and tags.get(CLUSTER_NAME) in (None, settings.cluster_name)
            for resource in params.get("Resources", []):
                yield action, resource, fits and resource.startswith("i-") and _may_change(account, resource)
        case "ec2:RebootInstances" | "ec2:TerminateInstances":
            yield from ((action, each, _may_change(account, each)) for each in params.get("InstanceIds", []))
        case "ec2:DeleteLaunchTemplate":
            yield _use_template(account, action, params)
        case "iam:CreateInstanceProfile":
            tags = tags_of(params)
            allowed = _owns_profile(account, tags) and tags.get(CLUSTER_NAME) == settings.cluster_name
            yield action, "instance-profile/*", allowed
            if tags:
                yield "iam:TagInstanceProfile", "instance-profile/*", allowed
        case (
            "iam:AddRoleToInstanceProfile"
            | "iam:DeleteInstanceProfile"
            | "iam:RemoveRoleFromInstanceProfile"
            | "iam:TagInstanceProfile"
        ):
            # A profile that is absent has no tags to meet the condition, so IAM refuses rather than says so.
            name = params.get("InstanceProfileName", "")
            yield action, f"instance-profile/{name}", _owns_profile(account, tags_of(_profile(account, name)))
            if call.operation == "AddRoleToInstanceProfile":
                yield _pass_role(account, params.get("RoleName", ""))
        case "ssm:GetParameter":
            yield action, f"parameter{params['Name']}", params["Name"].startswith("/aws/service/")
        case "eks:DescribeCluster":
            yield action, f"cluster/{params['name']}", params["name"] == settings.cluster_name
        case "arc-zonal-shift:GetManagedResource":
            yield action, "*", params["resourceIdentifier"] == settings.cluster_arn
        case "sqs:DeleteMessage" | "sqs:GetQueueUrl" | "sqs:ReceiveMessage":
            queue = params.get("QueueName") or params.get("QueueUrl", "").rpartition("/")[2]
            yield action, queue, queue == settings.cluster_name
        case _:
            yield action, "*", action in UNCONDITIONAL


def _create(account: Account, action: str, resource_type: str, tags: Tags) -> Iterator[Need]:
    allowed = _owns(account, tags) and tags.get(CLUSTER_NAME) == account.settings.cluster_name
    yield action, f"{resource_type}/*", allowed
    if tags:
        yield "ec2:CreateTags", f"{resource_type}/*", allowed


def _launch(account: Account, params: Json, specification: Json) -> Iterator[Need]:
    action = "ec2:RunInstances"
    yield _use_template(account, action, specification)
    template = templates.lookup(account, specification)
    if specification and not template:
        return
    # A request that names no template states all of it.
    data = template.data if template else params
    for resource_type in ("instance", "volume", "network-interface", "spot-instances-request"):
        tags = tags_for(resource_type, data, params)
        # A spot request is weighed only if it is tagged.
        if tags or resource_type != "spot-instances-request":
            yield from _create(account, action, resource_type, tags)
    if name := data.get("IamInstanceProfile", {}).get("Name"):
        yield from (_pass_role(account, role["RoleName"]) for role in _profile(account, name).get("Roles", []))


def _use_template(account: Account, action: str, specification: Json) -> Need:
    template = templates.lookup(account, specification)
    return action, "launch-template/*", not template or _owns(account, tags_of(template.description))


def _pass_role(account: Account, role: str) -> Need:
    return "iam:PassRole", f"role/{role}", role == account.settings.node_role


def _may_change(account: Account, instance_id: str) -> bool:
    machine = account.machines.get(instance_id)
    return not machine or _owns(account, machine.tags)


def _owns(account: Account, tags: Tags, kind: str = "karpenter.sh/nodepool") -> bool:
    return tags.get(f"kubernetes.io/cluster/{account.settings.cluster_name}") == "owned" and kind in tags


def _owns_profile(account: Account, tags: Tags) -> bool:
    in_region = tags.get("topology.kubernetes.io/region") == REGION
    return in_region and _owns(account, tags, "karpenter.k8s.aws/ec2nodeclass")


def _profile(account: Account, name: str) -> Json:
    profile: Json = {}
    with suppress(AwsError):
        profile = account.moto.call("iam", "GetInstanceProfile", InstanceProfileName=name)["InstanceProfile"]
    return profile


def _refusal(service: str, action: str, resource: str) -> AwsError:
    message = (
        f"User: arn:aws:sts::{ACCOUNT_ID}:assumed-role/controller/session is not authorized to perform: {action} "
        f"on resource: {resource} because no identity-based policy allows the {action} action"
    )
    match service:
        case "ec2":
            return AwsError(
                "UnauthorizedOperation", f"You are not authorized to perform this operation. {message}", 403
            )
        case "iam" | "sts":
            return AwsError("AccessDenied", message, 403)
        case "sqs":
            return AwsError("AccessDeniedException", message, 403, query_code="AccessDenied")
        case "pricing" | "ssm":
            return AwsError("AccessDeniedException", message)
        case _:
            return AwsError("AccessDeniedException", message, 403)
