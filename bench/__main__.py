"""Times ZIA beside the plain directory, gocryptfs, securefs and bindfs."""

import argparse
import dataclasses
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import machine, plots, tables
from bench.experiments import EXPERIMENTS
from bench.inputs import Inputs
from bench.results import Results
from bench.settings import Settings
from bench.systems import SYSTEMS
from bench.trial import Experiment, Sample, Trial
from rig import REPO, CommandError, Rig


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    names = {each.name: [workload.name for workload in each.workloads] for each in EXPERIMENTS}
    listing = "".join(f"  {name:12} {' '.join(inside)}\n" for name, inside in names.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"experiments and their workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="experiments or workloads (default: all)")
    add("--quick", action="store_true", help="one small run on this checkout: a check, not figures")
    add("--systems", type=lambda text: text.split(","), help=f"some of {','.join(SYSTEMS)}")
    add("--runs", type=int, default=5, help="timed runs (default: 5)")
    add("--warmups", type=int, default=1, help="runs to discard before those (default: 1)")
    add("--scale", type=float, default=1, help="multiplies sizes and counts (default: 1)")
    add("--tree", type=directory, help="a source tree to work on (default: part of Linux)")
    add("--project", type=directory, help="a tree for andrew to build (default: Apache)")
    add("--build", default="make", help="the command that builds it (default: make)")
    add("--gocryptfs", type=os.path.abspath, help="which one (default: the newest on PATH)")
    add("--zia-option", action="append", default=[], help="a mount option (default: none)")
    add("--scratch", type=directory, default="/var/tmp", help="for volumes (default: /var/tmp)")
    add("--output", type=Path, default=REPO / "build/results", help="default: build/results")
    if parser.parse_intermixed_args().quick:
        parser.set_defaults(runs=1, warmups=0, scale=0.05, tree=REPO, zia_option=["sweep=off"])
        if not parser.parse_intermixed_args().project:
            parser.set_defaults(project=REPO, build="cc -D_GNU_SOURCE -I. -c base/*.c")
    arguments = parser.parse_intermixed_args()
    known = {*names, *(name for inside in names.values() for name in inside)}
    if unknown := (set(arguments.names) - known) | (set(arguments.systems or ()) - set(SYSTEMS)):
        parser.error(f"no such name: {', '.join(sorted(unknown))}; --help lists them")
    if arguments.runs < 1 or arguments.warmups < 0 or not arguments.scale > 0:
        parser.error("--runs and --scale must be positive, and --warmups not negative")
    return arguments


def chosen_workloads(experiment: Experiment, names: list[str]) -> list[str]:
    everything = not names or experiment.name in names
    inside = [workload.name for workload in experiment.workloads] or [experiment.name]
    return [name for name in inside if everything or name in names]


def chosen_systems(experiment: Experiment, wanted: list[str] | None) -> list[str]:
    """Workloads run on any system, and a procedure only on its own."""
    return [
        name
        for name in wanted or experiment.systems
        if experiment.workloads or name in experiment.systems
    ]


def run(experiment: Experiment, arguments: argparse.Namespace, inputs: Inputs) -> Results:
    results = Results(experiment.name, experiment.title)
    chosen = chosen_workloads(experiment, arguments.names)
    systems = chosen_systems(experiment, arguments.systems)
    for number in range(1 - arguments.warmups, arguments.runs + 1):

        def record(sample: Sample, number: int = number) -> None:
            label = f"run {number}/{arguments.runs}" if number > 0 else "warm-up"
            line = f"{sample.system:9} {sample.workload:22} {sample.seconds:8.3f} s"
            print(f"{experiment.name} {label}: {line}", file=sys.stderr)
            if number > 0:
                results.samples.append(sample)

        for name in systems:
            if SYSTEMS[name].runs_once and number != 1:
                continue
            with Rig(inputs.scratch) as rig:
                system = SYSTEMS[name](rig, inputs.settings)
                system.mount()
                trial = Trial(name, system, inputs, chosen, record)
                trial.run(experiment.workloads)
                if experiment.procedure:
                    experiment.procedure(trial)
                system.unmount()
        # Drift in the machine's speed must not always fall on the same system.
        systems = systems[1:] + systems[:1]
    return results


def save(output: Path, facts: dict[str, str], finished: list[Results]) -> None:
    record = {"conditions": facts, "experiments": list(map(dataclasses.asdict, finished))}
    (output / "results.json").write_text(json.dumps(record, indent=1) + "\n")
    conditions = "".join(f"- {name}: {fact}\n" for name, fact in facts.items())
    sections = "".join(map(tables.section, finished))
    legend = "Times are medians, with the fastest and slowest run."
    (output / "results.md").write_text(f"# Results\n\n{legend}\n\n{conditions}\n{sections}")


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(
        arguments.scale,
        arguments.gocryptfs or machine.newest_gocryptfs(),
        tuple(arguments.zia_option),
        arguments.tree,
        arguments.project,
        arguments.build,
    )
    experiments = [
        each
        for each in EXPERIMENTS
        if chosen_workloads(each, arguments.names) and chosen_systems(each, arguments.systems)
    ]
    if not experiments:
        sys.exit("None of those experiments runs on those systems.")
    systems = {name for each in experiments for name in chosen_systems(each, arguments.systems)}
    facts = machine.describe(arguments.scratch, settings.gocryptfs, systems)
    facts["command"] = shlex.join(["scripts/bench", *sys.argv[1:]])
    arguments.output.mkdir(parents=True, exist_ok=True)
    finished = []
    with tempfile.TemporaryDirectory(prefix="zia-bench-", dir=arguments.scratch) as scratch:
        inputs = Inputs(settings, Path(scratch))
        for experiment in experiments:
            finished.append(run(experiment, arguments, inputs))
            print(f"\n{tables.section(finished[-1])}", end="", flush=True)
            plots.draw(finished[-1], arguments.output)
            save(arguments.output, facts, finished)
    print(f"Tables, samples and plots are in {arguments.output}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (CommandError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
