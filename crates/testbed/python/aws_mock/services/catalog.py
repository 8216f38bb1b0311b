"""Instance types, where they are offered, and their prices."""

import json
import zlib
from datetime import UTC, datetime, timedelta
from itertools import product

from ..account import ZONES, Account
from ..backend import REGION
from ..calls import Json
from ..listing import matching, named

# AWS's Linux list prices in us-east-1, in dollars an hour, of July 2026.
PRICES = {
    "c5.large": 0.085,
    "c5.xlarge": 0.17,
    "c5.2xlarge": 0.34,
    "c5n.9xlarge": 1.944,
    "c6a.large": 0.0765,
    "c6a.xlarge": 0.153,
    "c6g.large": 0.068,
    "g4dn.xlarge": 0.526,
    "inf2.xlarge": 0.7582,
    "m5.large": 0.096,
    "m5.xlarge": 0.192,
    "m5.2xlarge": 0.384,
    "m5.4xlarge": 0.768,
    "m5.metal": 4.608,
    "m5d.large": 0.113,
    "m6g.large": 0.077,
    "m6g.xlarge": 0.154,
    "m6i.large": 0.096,
    "r5.large": 0.126,
    "t3.medium": 0.0416,
}
# What each system adds to the price of a virtual CPU.
LICENCES = {"Linux": 0.0, "Windows": 0.046}
SPOT_PRODUCTS = {"Linux/UNIX": "Linux", "Windows": "Windows"}

TYPE_FILTERS = {
    "bare-metal": "BareMetal",
    "current-generation": "CurrentGeneration",
    "instance-type": "InstanceType",
    "processor-info.supported-architecture": "ProcessorInfo.SupportedArchitectures",
    "supported-usage-class": "SupportedUsageClasses",
    "supported-virtualization-type": "SupportedVirtualizationTypes",
}
SPOT_FILTERS = {
    "availability-zone": "AvailabilityZone",
    "instance-type": "InstanceType",
    "product-description": "ProductDescription",
}


def stock(account: Account) -> None:
    for facts in account.moto.call("ec2", "DescribeInstanceTypes", InstanceTypes=list(PRICES))["InstanceTypes"]:
        name = facts["InstanceType"]
        account.instance_types[name] = facts
        account.on_demand_prices[name] = PRICES[name]
    filters = [{"Name": "location", "Values": ZONES}, {"Name": "instance-type", "Values": list(account.instance_types)}]
    listing = account.moto.call(
        "ec2", "DescribeInstanceTypeOfferings", LocationType="availability-zone", Filters=filters
    )
    for offering in listing["InstanceTypeOfferings"]:
        name, zone = offering["InstanceType"], offering["Location"]
        share = 0.3 + zlib.crc32(f"{name} {zone}".encode()) % 200 / 1000
        account.offerings.add((name, zone))
        account.spot_prices[name, zone] = round(account.on_demand_prices[name] * share, 6)


def describe_types(account: Account, params: Json) -> Json:
    types = named(account.instance_types.values(), "InstanceType", params.get("InstanceTypes"), "InvalidInstanceType")
    return {"InstanceTypes": matching(types, params, TYPE_FILTERS)}


def describe_offerings(account: Account, params: Json) -> Json:
    kind = params.get("LocationType", "region")
    locations = {
        subnet["zone"]: {"availability-zone": subnet["zone"], "availability-zone-id": subnet["zone_id"]}.get(
            kind, REGION
        )
        for subnet in account.seeded["subnets"]
    }
    pairs = sorted({(name, locations[zone]) for name, zone in account.offerings})
    offerings = ({"InstanceType": name, "LocationType": kind, "Location": location} for name, location in pairs)
    filters = {"instance-type": "InstanceType", "location": "Location"}
    return {"InstanceTypeOfferings": matching(offerings, params, filters)}


def describe_spot_prices(account: Account, params: Json) -> Json:
    """A start time in the last hour gets the prices in force. An earlier one, or none, gets their forerunners too."""
    now = datetime.now(UTC)
    changed = now - timedelta(hours=1)
    history = [(changed, 1.0)]
    if "StartTime" not in params or params["StartTime"].replace(tzinfo=UTC) < changed:
        history.append((now - timedelta(days=1), 1.5))
    wanted = [each.removesuffix(" (Amazon VPC)") for each in params.get("ProductDescriptions", SPOT_PRODUCTS)]
    rows = (
        {
            "AvailabilityZone": zone,
            "InstanceType": name,
            "ProductDescription": description,
            "SpotPrice": f"{price * factor + _licence(account, name, system):.6f}",
            "Timestamp": since,
        }
        for since, factor in history
        for (name, zone), price in account.spot_prices.items()
        for description, system in SPOT_PRODUCTS.items()
        if description in wanted
        and name in params.get("InstanceTypes", [name])
        and zone == params.get("AvailabilityZone", zone)
    )
    return {"SpotPriceHistory": matching(rows, params, SPOT_FILTERS)}


def get_products(account: Account, params: Json) -> Json:
    """Each type is listed several times, as in AWS's price list, so a loose query gets wrong prices."""
    terms = [(each["Field"].lower(), each["Value"].lower()) for each in params.get("Filters", [])]
    price_list = []
    variants = product(
        account.on_demand_prices, LICENCES, ("Shared", "Dedicated"), ("Used", "AllocatedCapacityReservation")
    )
    for name, system, tenancy, status in variants:
        is_metal = account.instance_types[name].get("BareMetal")
        family = "Compute Instance (bare metal)" if is_metal and tenancy == "Dedicated" else "Compute Instance"
        attributes = {
            "capacitystatus": status,
            "instanceType": name,
            "licenseModel": "No License required",
            "location": "US East (N. Virginia)",
            "marketoption": "OnDemand",
            "operatingSystem": system,
            "preInstalledSw": "NA",
            "regionCode": REGION,
            "servicecode": "AmazonEC2",
            "tenancy": tenancy,
        }
        fields = {key.lower(): value.lower() for key, value in (attributes | {"productFamily": family}).items()}
        if params["ServiceCode"] == "AmazonEC2" and all(fields.get(key) == value for key, value in terms):
            surcharge = 1.06 if tenancy == "Dedicated" and not is_metal else 1
            price = account.on_demand_prices[name] * surcharge + _licence(account, name, system)
            price_list.append(_product(family, attributes, price if status == "Used" else 0))
    return {"FormatVersion": "aws_v1", "PriceList": price_list}


def _licence(account: Account, instance_type: str, system: str) -> float:
    return LICENCES[system] * int(account.instance_types[instance_type]["VCpuInfo"]["DefaultVCpus"])


def _product(family: str, attributes: Json, price: float) -> str:
    sku = f"{zlib.crc32(json.dumps(attributes).encode()):016X}"
    term = f"{sku}.JRTCKXETXF"
    dimension = {"unit": "Hrs", "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": f"{price:.10f}"}}
    return json.dumps(
        {
            "product": {"productFamily": family, "attributes": attributes, "sku": sku},
            "serviceCode": "AmazonEC2",
            "terms": {"OnDemand": {term: {"priceDimensions": {f"{term}.6YS6EN2CT7": dimension}, "sku": sku}}},
        }
    )
