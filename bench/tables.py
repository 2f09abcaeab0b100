"""Results as Markdown."""

import statistics
from collections import Counter

from bench.results import Results

Column = tuple[str, list[str]]


def table(columns: list[Column]) -> str:
    padded = []
    for heading, cells in columns:
        width = max(map(len, [heading, *cells]))
        padded.append([text.ljust(width) for text in (heading, "-" * width, *cells)])
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*padded, strict=True))


def time_cell(results: Results, workload: str, system: str) -> str:
    low, high = results.spread(workload, system)
    return f"{results.median(workload, system):.3f} ({low:.3f}-{high:.3f})"


def times(results: Results) -> str:
    workloads, systems = results.workloads, results.systems
    columns = [("Seconds", workloads)]
    columns += [(name, [time_cell(results, each, name) for each in workloads]) for name in systems]
    if {"plain", "zia"} <= set(systems):
        ratios = [results.median(each, "zia") / results.median(each, "plain") for each in workloads]
        columns.append(("zia over plain", [f"{ratio - 1:+.1%}" for ratio in ratios]))
    speedups = results.speedups().values()
    if not speedups:
        return table(columns)
    columns.append(("faster peer / zia", [f"{speedup:.2f}" for speedup in speedups]))
    mean = statistics.geometric_mean(speedups)
    return f"{table(columns)}\nGeometric mean of faster peer / zia: {mean:.2f}\n"


def requests_cell(results: Results, workload: str) -> str:
    requests = Counter(results.select(workload, "zia")[-1].requests)
    return ", ".join(f"{count} {kind}" for kind, count in requests.most_common(5))


def costs(results: Results) -> str:
    workloads = results.workloads
    columns = []
    for system in results.systems:
        seconds = [results.median(each, system, "cpu_seconds") for each in workloads]
        if any(seconds):
            columns.append((f"{system} CPU s", [f"{each:.3f}" for each in seconds]))
    if any(sample.cached_bytes for sample in results.samples):
        cached = [results.median(each, "zia", "cached_bytes") for each in workloads]
        columns.append(("MiB cached", [f"{each / 2**20:.0f}" for each in cached]))
    if any(sample.requests for sample in results.samples if sample.system == "zia"):
        cells = [requests_cell(results, each) for each in workloads]
        columns.append(("zia's commonest requests", cells))
    return "\n" + table([("Cost", workloads), *columns]) if columns else ""


def section(results: Results) -> str:
    return f"## {results.title}\n\n{times(results)}{costs(results)}\n"
