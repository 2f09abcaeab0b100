"""Results as pictures: medians, with whiskers from the fastest run to the slowest."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.results import Results
from bench.systems import SYSTEMS


def medians_and_whiskers(
    results: Results, workloads: list[str], system: str
) -> tuple[list[float], list[list[float]]]:
    medians, below, above = [], [], []
    for workload in workloads:
        low, high = results.spread(workload, system)
        medians.append(results.median(workload, system))
        below.append(medians[-1] - low)
        above.append(high - medians[-1])
    return medians, [below, above]


def bars(axes: Axes, results: Results) -> None:
    workloads, systems = results.workloads, results.systems
    width = 0.8 / len(systems)
    for index, system in enumerate(systems):
        places = [place - 0.4 + width * (index + 0.5) for place in range(len(workloads))]
        medians, whiskers = medians_and_whiskers(results, workloads, system)
        colour = f"C{list(SYSTEMS).index(system)}"
        axes.bar(places, medians, width, yerr=whiskers, label=system, color=colour)
    axes.set_xticks(range(len(workloads)), workloads, rotation=20)


def against_cache_size(axes: Axes, results: Results) -> None:
    for phase, colour in (("securing", "C0"), ("restoring", "C1")):
        *large, small = (each for each in results.workloads if each.startswith(phase))
        for workloads, style, label in ((large, "o-", phase), ([small], "*", small)):
            sizes = [results.median(each, "zia", "cached_bytes") / 2**20 for each in workloads]
            medians, whiskers = medians_and_whiskers(results, workloads, "zia")
            axes.errorbar(sizes, medians, whiskers, fmt=style, color=colour, label=label)
    axes.set_xlabel("MiB cached")
    axes.set_xlim(left=0)


def draw(results: Results, directory: Path) -> None:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.add_subplot(title=results.title, ylabel="seconds")
    (against_cache_size if results.name == "departure" else bars)(axes, results)
    axes.set_ylim(bottom=0)
    axes.legend()
    figure.savefig(directory / f"{results.name}.png", dpi=100)
