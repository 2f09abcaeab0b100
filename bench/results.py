"""The samples of one experiment, and their statistics."""

import statistics
from dataclasses import dataclass, field

from bench.systems import PEERS, SYSTEMS
from bench.trial import Sample


@dataclass(frozen=True)
class Results:
    name: str
    title: str
    samples: list[Sample] = field(default_factory=list)

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(sample.workload for sample in self.samples))

    @property
    def systems(self) -> list[str]:
        return [name for name in SYSTEMS if any(each.system == name for each in self.samples)]

    def select(self, workload: str, system: str) -> list[Sample]:
        return [each for each in self.samples if (each.workload, each.system) == (workload, system)]

    def median(self, workload: str, system: str, of: str = "seconds") -> float:
        return float(statistics.median(getattr(each, of) for each in self.select(workload, system)))

    def spread(self, workload: str, system: str) -> tuple[float, float]:
        seconds = [each.seconds for each in self.select(workload, system)]
        return min(seconds), max(seconds)

    def speedups(self) -> dict[str, float]:
        """For each workload, the faster peer's time over ZIA's, if both ran."""
        peers = [name for name in PEERS if name in self.systems]
        if not peers or "zia" not in self.systems:
            return {}
        return {
            workload: min(self.median(workload, peer) for peer in peers)
            / self.median(workload, "zia")
            for workload in self.workloads
        }
