"""Capacity reservations and blocks."""

from ..account import Account
from ..backend import ACCOUNT_ID, REGION
from ..calls import AwsError, Json
from ..listing import matching, named

FILTERS = {
    "availability-zone": "AvailabilityZone",
    "instance-match-criteria": "InstanceMatchCriteria",
    "instance-platform": "InstancePlatform",
    "instance-type": "InstanceType",
    "owner-id": "OwnerId",
    "state": "State",
    "tenancy": "Tenancy",
}


def add(account: Account, fields: Json) -> str:
    id = f"cr-{len(account.reservations) + 1:017x}"
    account.reservations[id] = {
        "CapacityReservationArn": f"arn:aws:ec2:{REGION}:{ACCOUNT_ID}:capacity-reservation/{id}",
        "CapacityReservationId": id,
        "EndDateType": "limited" if "EndDate" in fields else "unlimited",
        "InstanceMatchCriteria": "open",
        "InstancePlatform": "Linux/UNIX",
        "OwnerId": ACCOUNT_ID,
        "ReservationType": "default",
        "State": "active",
        "Tenancy": "default",
    } | fields
    return id


def change(account: Account, id: str, fields: Json) -> None:
    """The instances of a reservation that ends run on without it."""
    account.reservations[id] |= fields
    if account.reservations[id]["State"] != "active":
        for machine in account.live_machines():
            if machine.get("CapacityReservationId") == id:
                del machine["CapacityReservationId"]


def describe(account: Account, params: Json) -> Json:
    every = (each | {"AvailableInstanceCount": _room(account, each)} for each in account.reservations.values())
    ids = params.get("CapacityReservationIds")
    found = named(every, "CapacityReservationId", ids, "InvalidCapacityReservationId.NotFound")
    return {"CapacityReservations": matching(found, params, FILTERS)}


def choose(account: Account, template_data: Json, instance_type: str, zone: str, capacity_type: str) -> str | None:
    """The reservation that a launch uses. With no preference stated, an open one that fits is used."""
    specification = template_data.get("CapacityReservationSpecification", {})
    preference = specification.get("CapacityReservationPreference", "open")
    fitting: dict[str, Json] = {
        id: each
        for id, each in account.reservations.items()
        if (each["InstanceType"], each["AvailabilityZone"]) == (instance_type, zone)
    }
    if target := specification.get("CapacityReservationTarget", {}).get("CapacityReservationId"):
        if target not in fitting or capacity_type != _capacity_type(fitting[target]):
            message = f"The launch does not match the attributes of the Capacity Reservation {target}"
            raise AwsError("InvalidParameterValue", message)
        usable = [target]
    elif preference == "none":
        usable = []
    else:
        usable = [
            id
            for id, each in fitting.items()
            if each["InstanceMatchCriteria"] == "open" and capacity_type == _capacity_type(each)
        ]
    chosen = next((id for id in usable if _room(account, fitting[id]) > 0), None)
    if not chosen and (target or preference == "capacity-reservations-only"):
        message = (
            "The requested reservation does not have sufficient compatible and available capacity for this request."
        )
        raise AwsError("ReservationCapacityExceeded", message)
    return chosen


def _capacity_type(reservation: Json) -> str:
    if reservation["ReservationType"] == "capacity-block":
        return "capacity-block"
    return "reserved-capacity" if reservation.get("Interruptible") else "on-demand"


def _room(account: Account, reservation: Json) -> int:
    id = reservation["CapacityReservationId"]
    used = sum(machine.get("CapacityReservationId") == id for machine in account.live_machines())
    return int(reservation["TotalInstanceCount"]) - used if reservation["State"] == "active" else 0
