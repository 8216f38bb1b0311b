"""What an account holds once an EKS cluster has been set up for Karpenter."""

import json

from .account import ZONES, Account
from .backend import ACCOUNT_ID
from .calls import Json, Tags, tag_list
from .services import catalog, images, queue


def seed(account: Account) -> None:
    settings, moto = account.settings, account.moto
    discovery = {"karpenter.sh/discovery": settings.cluster_name}
    vpc = moto.call("ec2", "CreateVpc", CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def create(operation: str, resource_type: str, tags: Tags, **params: str) -> Json:
        tagging = [{"ResourceType": resource_type, "Tags": tag_list(tags)}]
        return moto.call("ec2", operation, VpcId=vpc, TagSpecifications=tagging, **params)

    subnets = []
    for number, zone in enumerate(ZONES):
        tags = discovery | {"Name": f"private-{zone}"}
        subnet = create("CreateSubnet", "subnet", tags, CidrBlock=f"10.0.{number * 16}.0/20", AvailabilityZone=zone)
        subnets.append(
            {"id": subnet["Subnet"]["SubnetId"], "zone": zone, "zone_id": subnet["Subnet"]["AvailabilityZoneId"]}
        )
    groups = [
        create("CreateSecurityGroup", "security-group", discovery, GroupName=name, Description=name)["GroupId"]
        for name in ("cluster", "nodes")
    ]
    # A selector that ignores its tags would find these.
    elsewhere = {"karpenter.sh/discovery": "another-cluster"}
    create("CreateSubnet", "subnet", elsewhere, CidrBlock="10.0.128.0/20", AvailabilityZone=ZONES[0])
    create("CreateSecurityGroup", "security-group", elsewhere, GroupName="another", Description="another")

    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    moto.call("iam", "CreateRole", RoleName=settings.node_role, AssumeRolePolicyDocument=policy)
    moto.call(
        "eks",
        "CreateCluster",
        name=settings.cluster_name,
        version=settings.kubernetes_version,
        roleArn=f"arn:aws:iam::{ACCOUNT_ID}:role/cluster",
        resourcesVpcConfig={"subnetIds": [subnet["id"] for subnet in subnets]},
    )
    moto.call("sqs", "CreateQueue", QueueName=settings.cluster_name)
    catalog.stock(account)
    images.publish_eks_images(account)
    account.seeded = {
        "name": settings.cluster_name,
        "arn": settings.cluster_arn,
        "vpc": vpc,
        "subnets": subnets,
        "security_groups": groups,
        "node_role": settings.node_role,
        "queue_name": settings.cluster_name,
        "queue_url": queue.get_url(account, {"QueueName": settings.cluster_name})["QueueUrl"],
    }
