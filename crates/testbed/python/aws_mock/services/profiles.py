"""IAM instance profiles."""

from ..account import Account, after, has_come
from ..calls import AwsError, Json


def create(account: Account, params: Json) -> Json:
    result = account.moto.call("iam", "CreateInstanceProfile", **params)
    account.profiles_seen_at[params["InstanceProfileName"]] = after(account.lags.unseen)
    return result


def get(account: Account, params: Json) -> Json:
    name = params["InstanceProfileName"]
    if not has_come(account.profiles_seen_at.get(name, 0)):
        raise AwsError("NoSuchEntity", f"Instance Profile {name} cannot be found.", 404)
    return account.moto.call("iam", "GetInstanceProfile", **params)


def list_all(account: Account, params: Json) -> Json:
    """IAM leaves tags out of a listing."""
    return {
        "InstanceProfiles": [
            profile | {"Tags": None}
            for profile in account.moto.call("iam", "ListInstanceProfiles")["InstanceProfiles"]
            if profile["Path"].startswith(params.get("PathPrefix", "/"))
            and has_come(account.profiles_seen_at.get(profile["InstanceProfileName"], 0))
        ]
    }


def for_launch(account: Account, name: str) -> Json:
    try:
        profile = get(account, {"InstanceProfileName": name})["InstanceProfile"]
    except AwsError as error:
        message = f"Value ({name}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name"
        raise AwsError("InvalidParameterValue", message) from error
    if not profile["Roles"]:
        raise AwsError("InvalidParameterValue", f'IAM Instance Profile "{profile["Arn"]}" has no associated IAM Roles')
    return {"Arn": profile["Arn"], "Id": profile["InstanceProfileId"]}
