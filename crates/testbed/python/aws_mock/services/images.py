"""AMIs, and the public SSM parameters that name them."""

import hashlib
from datetime import UTC, datetime
from typing import Any

from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami

from ..account import Account
from ..backend import ACCOUNT_ID, REGION
from ..calls import AwsError, Json, Tags
from ..listing import matching, named

AMAZON = "602401143452"
# Newest first: the date in the names of Amazon Linux images, and Bottlerocket's version of that day.
RELEASES = [("20251103", "1.50.0"), ("20251007", "1.48.0")]
LAST_AL2_KUBERNETES = "1.32"
FILTERS = {
    "architecture": "Architecture",
    "image-id": "ImageId",
    "is-public": "Public",
    "name": "Name",
    "owner-alias": "ImageOwnerAlias",
    "owner-id": "OwnerId",
    "state": "State",
}


def add(
    account: Account,
    name: str,
    family: str,
    architecture: str,
    created: str,
    owner: str = ACCOUNT_ID,
    tags: Tags | None = None,
    deprecated: str | None = None,
) -> str:
    """RegisterImage in moto drops the architecture, so this writes to its store."""
    id = f"ami-{hashlib.sha256(f'{owner} {name}'.encode()).hexdigest()[:17]}"
    store = ec2_backends[ACCOUNT_ID][REGION]
    store.amis[id] = Ami(
        store,
        id,
        name=name,
        architecture=architecture,
        creation_date=datetime.fromisoformat(created),
        owner_id=owner,
        owner_alias="amazon" if owner == AMAZON else None,
        platform="windows" if family == "windows" else None,
        public=owner != ACCOUNT_ID,
        root_device_name="/dev/sda1" if family == "windows" else "/dev/xvda",
        root_device_type="ebs",
        tags=tags,
        virtualization_type="hvm",
    )
    account.image_families[id] = family
    if deprecated:
        account.deprecations[id] = deprecated
    return id


def publish_eks_images(account: Account) -> None:
    kubernetes = account.settings.kubernetes_version
    al2_kubernetes = min(kubernetes, LAST_AL2_KUBERNETES)

    def publish(name: str, family: str, architecture: str, date: str, *paths: str) -> None:
        id = add(account, name, family, architecture, date, AMAZON)
        for path in paths:
            account.public_parameters.setdefault(f"/aws/service/{path}/image_id", id)

    for date, bottlerocket in RELEASES:
        for architecture in ("x86_64", "arm64"):
            for variant in ["standard", "nvidia"] + (["neuron"] if architecture == "x86_64" else []):
                name = f"amazon-eks-node-al2023-{architecture}-{variant}-{kubernetes}-v{date}"
                path = f"eks/optimized-ami/{kubernetes}/amazon-linux-2023/{architecture}/{variant}"
                publish(name, "al2023", architecture, date, f"{path}/recommended", f"{path}/{name}")
            for variant in (f"aws-k8s-{kubernetes}", f"aws-k8s-{kubernetes}-nvidia"):
                name = f"bottlerocket-{variant}-{architecture.replace('arm64', 'aarch64')}-v{bottlerocket}"
                path = f"bottlerocket/{variant}/{architecture}"
                publish(name, "bottlerocket", architecture, date, f"{path}/latest", f"{path}/{bottlerocket}")
        for suffix, architecture in (("", "x86_64"), ("-arm64", "arm64"), ("-gpu", "x86_64")):
            name = f"amazon-eks{suffix}-node-{al2_kubernetes}-v{date}"
            path = f"eks/optimized-ami/{al2_kubernetes}/amazon-linux-2{suffix}"
            publish(name, "al2", architecture, date, f"{path}/recommended", f"{path}/{name}")
        for year in (2019, 2022):
            name = f"Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}"
            publish(f"{name}-{date}", "windows", "x86_64", date, f"ami-windows-latest/{name}")


def describe(account: Account, params: Json) -> Json:
    images = account.moto.call("ec2", "DescribeImages")["Images"]
    owners = {ACCOUNT_ID if owner == "self" else owner for owner in params.get("Owners", [])}
    found = []
    for image in named(images, "ImageId", params.get("ImageIds"), "InvalidAMIID.NotFound"):
        if deprecation := account.deprecations.get(image["ImageId"]):
            image["DeprecationTime"] = deprecation
        is_deprecated = deprecation and datetime.fromisoformat(deprecation) <= datetime.now(UTC)
        shows_deprecated = params.get("IncludeDeprecated") or params.get("ImageIds") or image["OwnerId"] == ACCOUNT_ID
        has_owner = not owners or owners & {image["OwnerId"], image.get("ImageOwnerAlias")}
        if has_owner and (shows_deprecated or not is_deprecated):
            found.append(image)
    return {"Images": matching(found, params, FILTERS)}


def lookup(id: str) -> Any:
    """moto's record of the image, or `None`."""
    return ec2_backends[ACCOUNT_ID][REGION].amis.get(id)


def get_parameter(account: Account, params: Json) -> Json:
    name = params["Name"]
    if not name.startswith("/aws/service/"):
        return account.moto.call("ssm", "GetParameter", **params)
    if name not in account.public_parameters:
        raise AwsError("ParameterNotFound", "")
    return {"Parameter": {"Name": name, "Type": "String", "Value": account.public_parameters[name], "Version": 1}}
