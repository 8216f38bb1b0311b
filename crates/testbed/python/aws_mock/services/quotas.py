"""EC2's quotas on vCPUs, as Service Quotas reports them. Launches are not held to them."""

from ..account import Account
from ..calls import AwsError, Json

STANDARD_CODES = ("L-1216C47A", "L-34B43A08")
STANDARD_VCPUS = 1152


def get(account: Account, params: Json) -> Json:
    """As in most accounts, the quotas of accelerated families are zero."""
    if params["ServiceCode"] != "ec2":
        raise AwsError("NoSuchResourceException", "The request failed because the specified service does not exist.")
    code = params["QuotaCode"]
    value = account.quotas.get(code, STANDARD_VCPUS if code in STANDARD_CODES else 0)
    return {"Quota": {"QuotaCode": code, "ServiceCode": "ec2", "Value": float(value)}}
