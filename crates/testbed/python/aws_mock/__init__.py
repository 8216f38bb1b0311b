"""One AWS account on loopback: moto, behind a layer that supplies what moto lacks and injects faults."""
