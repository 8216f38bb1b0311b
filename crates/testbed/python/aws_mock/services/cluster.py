"""The EKS cluster, its access entries and its zonal shifts."""

from ..account import Account
from ..calls import AwsError, Json


def describe(account: Account, params: Json) -> Json:
    settings = account.settings
    is_ipv6 = ":" in settings.service_cidr
    network = {
        "ipFamily": "ipv6" if is_ipv6 else "ipv4",
        "serviceIpv6Cidr" if is_ipv6 else "serviceIpv4Cidr": settings.service_cidr,
    }
    cluster = account.moto.call("eks", "DescribeCluster", **params)["cluster"] | {
        "accessConfig": {"authenticationMode": account.authentication_mode},
        "certificateAuthority": {"data": settings.certificate_authority},
        "endpoint": settings.endpoint,
        "kubernetesNetworkConfig": network,
    }
    cluster["resourcesVpcConfig"] |= {"vpcId": account.seeded["vpc"]}
    return {"cluster": cluster}


def describe_access_entry(account: Account, params: Json) -> Json:
    if account.authentication_mode == "CONFIG_MAP":
        message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]."
        raise AwsError("InvalidRequestException", message)
    kind = account.access_entries.get(params["principalArn"])
    # In the path, the cluster's name is called `name`.
    if not kind or params["name"] != account.settings.cluster_name:
        raise AwsError("ResourceNotFoundException", "The specified access entry could not be found.", 404)
    return {"accessEntry": {"principalArn": params["principalArn"], "type": kind}}


def get_managed_resource(account: Account, params: Json) -> Json:
    settings = account.settings
    if params["resourceIdentifier"] != settings.cluster_arn:
        raise AwsError("ResourceNotFoundException", "The resource is not managed by zonal shift", 404)
    shifted = {shift["awayFrom"] for shift in account.zonal_shifts}
    return {
        "appliedWeights": {
            each["zone_id"]: float(each["zone_id"] not in shifted) for each in account.seeded["subnets"]
        },
        "arn": settings.cluster_arn,
        "autoshifts": [],
        "name": settings.cluster_name,
        "zonalShifts": account.zonal_shifts,
    }
