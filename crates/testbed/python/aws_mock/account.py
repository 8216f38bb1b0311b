"""What the layer knows beyond moto."""

import time
from dataclasses import dataclass, field
from typing import Any

from .backend import ACCOUNT_ID, REGION, Moto
from .buckets import Buckets
from .calls import Json, Tags

ZONES = [f"{REGION}{letter}" for letter in "abc"]


@dataclass(frozen=True)
class Settings:
    cluster_name: str
    kubernetes_version: str
    endpoint: str
    certificate_authority: str
    service_cidr: str
    stock_policy: bool
    page_size: int | None

    @property
    def cluster_arn(self) -> str:
        return f"arn:aws:eks:{REGION}:{ACCOUNT_ID}:cluster/{self.cluster_name}"

    @property
    def node_role(self) -> str:
        return f"KarpenterNodeRole-{self.cluster_name}"


@dataclass(frozen=True)
class Lags:
    """In seconds. Each applies to what is created or terminated while it is set."""

    unseen: float = 0
    pending: float = 0
    shutting_down: float = 0


def after(seconds: float) -> float:
    return time.monotonic() + seconds


def has_come(moment: float) -> bool:
    return time.monotonic() >= moment


@dataclass
class Template:
    description: Json
    data: Json
    seen_at: float


@dataclass
class Machine:
    description: Json
    template_data: Json
    tags: Tags
    seen_at: float
    running_at: float
    terminated_at: float | None = None
    # What DescribeInstanceStatus says in place of good health.
    troubles: Json = field(default_factory=dict)

    @property
    def state(self) -> str:
        if self.terminated_at is not None:
            return "terminated" if has_come(self.terminated_at) else "shutting-down"
        return "running" if has_come(self.running_at) else "pending"


@dataclass(frozen=True)
class Shortage:
    """A field that is `None` matches everything."""

    code: str
    zone: str | None
    instance_type: str | None
    capacity_type: str | None


@dataclass
class Account:
    settings: Settings
    url: str
    lags: Lags = field(default_factory=Lags)
    buckets: Buckets = field(default_factory=Buckets)
    # By name.
    instance_types: dict[str, Json] = field(default_factory=dict)
    # Pairs of type and zone.
    offerings: set[tuple[str, str]] = field(default_factory=set)
    on_demand_prices: dict[str, float] = field(default_factory=dict)
    spot_prices: dict[tuple[str, str], float] = field(default_factory=dict)
    shortages: list[Shortage] = field(default_factory=list)
    # By subnet ID: addresses that something other than an instance holds.
    addresses_taken: dict[str, int] = field(default_factory=dict)
    # By image ID.
    image_families: dict[str, str] = field(default_factory=dict)
    deprecations: dict[str, str] = field(default_factory=dict)
    public_parameters: dict[str, str] = field(default_factory=dict)
    # By ID.
    templates: dict[str, Template] = field(default_factory=dict)
    machines: dict[str, Machine] = field(default_factory=dict)
    reservations: dict[str, Json] = field(default_factory=dict)
    placement_groups: dict[str, Json] = field(default_factory=dict)
    # By name.
    profiles_seen_at: dict[str, float] = field(default_factory=dict)
    authentication_mode: str = "API"
    # By principal ARN: the entry's type.
    access_entries: dict[str, str] = field(default_factory=dict)
    # By quota code, those that a test has set.
    quotas: dict[str, int] = field(default_factory=dict)
    zonal_shifts: list[Json] = field(default_factory=list)
    reserved_instances: list[Json] = field(default_factory=list)
    savings_plans: list[Json] = field(default_factory=list)
    # By plan ID.
    plan_rates: dict[str, list[Json]] = field(default_factory=dict)
    # By action and client token: the parameters, and the result.
    replays: dict[tuple[str, str], tuple[Json, Json]] = field(default_factory=dict)
    # What a test needs to know of the seeded resources.
    seeded: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.moto = Moto(self.url)

    def live_machines(self) -> list[Json]:
        return [machine.description for machine in self.machines.values() if machine.state != "terminated"]
