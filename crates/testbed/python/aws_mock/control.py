"""What a test can see and change. `POST /_mock/NAME` calls the method NAME with the fields of a JSON object."""

from datetime import UTC, datetime, timedelta
from typing import Any

from .account import Lags, Shortage
from .calls import Call, Json
from .faults import Fault
from .gateway import Gateway
from .services import carry_out, commitments, images, instances, network, placement, queue, reservations


class Control:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._account = gateway.account

    def seeded(self) -> Json:
        return self._account.seeded

    def call(self, action: str, params: Json) -> Json:
        """As the account's administrator: no faults, rates, policy, pages or log."""
        service, _, operation = action.partition(":")
        return carry_out(self._account, Call(service, operation, params))

    def requests(self) -> list[Json]:
        return self._gateway.log

    def instances(self) -> list[Json]:
        return [instances.summary(self._account, machine) for machine in self._account.machines.values()]

    def inject(self, **fault: Any) -> None:
        self._gateway.faults.pending.append(Fault(**fault))

    def deny(self, action: str) -> None:
        self._gateway.denied.add(action)

    def allow(self, actions: list[str]) -> None:
        self._gateway.allowed = set(actions)

    def set_authentication_mode(self, mode: str) -> None:
        self._account.authentication_mode = mode

    def set_access_entries(self, types: dict[str, str]) -> None:
        self._account.access_entries = types

    def set_quota(self, code: str, vcpus: int) -> None:
        self._account.quotas[code] = vcpus

    def run_short(self, **shortage: Any) -> None:
        self._account.shortages.append(Shortage(**shortage))

    def heal(self) -> None:
        self._gateway.faults.pending.clear()
        self._gateway.denied.clear()
        self._account.shortages.clear()

    def set_lags(self, **seconds: float) -> None:
        self._account.lags = Lags(**seconds)

    def set_on_demand_price(self, instance_type: str, price: float) -> None:
        self._account.on_demand_prices[instance_type] = price

    def set_spot_price(self, instance_type: str, zone: str, price: float) -> None:
        self._account.spot_prices[instance_type, zone] = price

    def set_free_addresses(self, subnet: str, count: int) -> None:
        free = network.subnets(self._account)[subnet]["AvailableIpAddressCount"]
        self._account.addresses_taken[subnet] = self._account.addresses_taken.get(subnet, 0) + free - count

    def add_image(self, **image: Any) -> str:
        return images.add(self._account, **image)

    def set_public_parameter(self, name: str, value: str) -> None:
        self._account.public_parameters[name] = value

    def add_reservation(self, fields: Json) -> str:
        return reservations.add(self._account, fields)

    def change_reservation(self, id: str, fields: Json) -> None:
        reservations.change(self._account, id, fields)

    def add_reserved_instances(self, purchases: list[Json]) -> None:
        for fields in purchases:
            commitments.add_reserved(self._account, fields)

    def add_savings_plan(self, fields: Json, rates: list[Json]) -> None:
        commitments.add_plan(self._account, fields, rates)

    def add_placement_group(self, fields: Json) -> str:
        return placement.add(self._account, fields)

    def set_instance_status(self, id: str, fields: Json) -> None:
        self._account.machines[id].troubles = fields

    def backdate(self, id: str, seconds: float) -> None:
        self._account.machines[id].description["LaunchTime"] -= timedelta(seconds=seconds)

    def shift_away_from(self, zone_id: str | None) -> None:
        now = datetime.now(UTC)
        shift = {
            "appliedStatus": "APPLIED",
            "awayFrom": zone_id,
            "comment": "A test",
            "expiryTime": now + timedelta(hours=1),
            "resourceIdentifier": self._account.settings.cluster_arn,
            "startTime": now,
            "zonalShiftId": "00000000-0000-4000-8000-000000000000",
        }
        self._account.zonal_shifts = [shift] if zone_id else []

    def send_message(self, body: str) -> None:
        self._account.moto.call("sqs", "SendMessage", QueueUrl=self._account.seeded["queue_url"], MessageBody=body)

    def send_event(self, source: str, detail_type: str, resources: list[str], detail: Json) -> None:
        self.send_message(queue.event(source, detail_type, resources, detail))
