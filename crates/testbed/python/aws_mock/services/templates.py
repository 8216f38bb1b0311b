"""Launch templates, of one version each."""

import re

from ..account import Account, Template, after, has_come
from ..calls import AwsError, Json, stop_if_dry_run, tag_list, tags_for
from ..listing import matching, named

NAME_NOT_FOUND = "InvalidLaunchTemplateName.NotFoundException"
ID_NOT_FOUND = "InvalidLaunchTemplateId.NotFound"


def create(account: Account, params: Json) -> Json:
    name = params.get("LaunchTemplateName", "")
    if not re.fullmatch(r"[a-zA-Z0-9().\-/_]{3,128}", name):
        raise AwsError("InvalidLaunchTemplateName.MalformedException", f"The launch template name {name} is not valid")
    if lookup(account, params):
        raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
    stop_if_dry_run(params)
    description = account.moto.call("ec2", "CreateLaunchTemplate", **params)["LaunchTemplate"]
    description["Tags"] = tag_list(tags_for("launch-template", params))
    template = Template(description, params["LaunchTemplateData"], seen_at=after(account.lags.unseen))
    account.templates[description["LaunchTemplateId"]] = template
    return {"LaunchTemplate": description}


def describe(account: Account, params: Json) -> Json:
    found = [template.description for template in account.templates.values() if has_come(template.seen_at)]
    found = named(found, "LaunchTemplateId", params.get("LaunchTemplateIds"), ID_NOT_FOUND)
    found = named(found, "LaunchTemplateName", params.get("LaunchTemplateNames"), NAME_NOT_FOUND)
    return {"LaunchTemplates": matching(found, params, {"launch-template-name": "LaunchTemplateName"})}


def delete(account: Account, params: Json) -> Json:
    id = find(account, params).description["LaunchTemplateId"]
    stop_if_dry_run(params)
    del account.templates[id]
    return account.moto.call("ec2", "DeleteLaunchTemplate", LaunchTemplateId=id)


def lookup(account: Account, specification: Json) -> Template | None:
    """By `LaunchTemplateId` or `LaunchTemplateName`, however new it is."""
    key = "LaunchTemplateId" if "LaunchTemplateId" in specification else "LaunchTemplateName"
    return next((each for each in account.templates.values() if each.description[key] == specification.get(key)), None)


def find(account: Account, specification: Json) -> Template:
    template = lookup(account, specification)
    if not template or not has_come(template.seen_at):
        if id := specification.get("LaunchTemplateId"):
            raise AwsError(ID_NOT_FOUND, f"The specified launch template, with template ID {id}, does not exist.")
        name = specification.get("LaunchTemplateName")
        raise AwsError(NAME_NOT_FOUND, f"The specified launch template, with template name {name}, does not exist.")
    if specification.get("Version", "1") not in ("1", "$Latest", "$Default"):
        raise AwsError("InvalidLaunchTemplateId.VersionNotFound", "The launch template version does not exist.")
    return template
