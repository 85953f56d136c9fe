"""Races kcpca against its peers, and prints each group as a Markdown table.

The exit status is 1 if any race's answers disagree, or it could not be run.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Iterable

from benchmarks import data

from peers import harness
from peers.harness import Race
from peers.races import GROUPS
from peers.tables import duration, print_header, print_row

SMALL_ROWS = 1000


def outcome(race: Race, turns: int) -> tuple[float, bool, list[str]]:
    """The ratio, whether the answers agree, and the cells of the race's row."""
    try:
        ours, theirs, agrees, remark = harness.run(race, turns)
    except Exception as error:  # such as a set that cannot be fetched: the other races go on
        return 0, False, [race.interface, race.work, "", "", "", "", f"**NOT RUN**: {error!r}"]
    ratio, target = theirs / ours, f"{race.target:g}" if race.target else ""
    if race.target and ratio < (0.9 if race.target == 1 else race.target):  # a tie is noisy
        target += " **missed**"
    remark = remark if agrees else f"**ANSWERS DISAGREE**: {remark}"
    cells = [duration(ours), duration(theirs), f"{ratio:.3g}", target, remark]
    return ratio, agrees, [race.interface, race.work, *cells]


def print_table(races: Iterable[Race], turns: int, worst_first: bool) -> int:
    """Return how many races failed."""
    print_header("interface", "work", "ours", "peer", "ratio", "target", "remarks")
    outcomes, n_failed = (outcome(race, turns) for race in races), 0
    for _, agrees, cells in sorted(outcomes) if worst_first else outcomes:
        print_row(*cells)
        n_failed += not agrees
    return n_failed


def choose(group: str, pattern: str, own_rows: str | None) -> list[Race]:
    chosen = [race for race in GROUPS[group] if re.search(pattern, f"{race.interface} {race.work}")]
    if own_rows is None:
        return chosen
    moved = [
        race._replace(rows=data.Rows(own_rows, dtype=race.rows.dtype), target=None)
        for race in chosen
        if isinstance(race.rows, data.Rows)
    ]
    return list({(race.interface, race.work): race for race in moved}.values())


def cap_memory(gigabytes: float) -> None:
    """So that a peer that wants N x N values gets a MemoryError, and the machine stays well."""
    if sys.platform != "linux":  # elsewhere, this limit is missing or does not cover large arrays
        return
    import resource

    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 1e9), hard))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m peers", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="without one, the groups are listed")
    add("-k", default="", metavar="REGEX", help="only the races whose interface and work match")
    add("--list", action="store_true", help="name the races, and run none")
    add("--small", action="store_true", help=f"one turn on {SMALL_ROWS} rows, to check answers")
    add("--sort", action="store_true", help="put the worst ratio first")
    add("--turns", type=int, default=3)
    add("--memory", type=float, default=16, metavar="GB", help="the most to allocate (16)")
    add("--rows", metavar="SET", help="race on this public set or file, not the groups' own")
    arguments = data.parse_arguments(parser, argv)

    if not arguments.groups:
        print_header("group", "races", "interfaces")
        for group, races in GROUPS.items():
            names = [*dict.fromkeys(race.interface for race in races)]
            print_row(group, len(races), ", ".join(names[:4]) + ", ..." * (len(names) > 4))
        return 0
    groups = [*GROUPS] if arguments.groups == ["all"] else arguments.groups
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no group is called {unknown.pop()}: take all, or any of {', '.join(GROUPS)}")
    chosen = {group: choose(group, arguments.k, arguments.rows) for group in groups}
    if not any(chosen.values()):
        parser.error("no race matches")
    if arguments.list:
        for group, races in chosen.items():
            print(*(f"{group}: {race.interface} {race.work}\n" for race in races), sep="", end="")
        return 0

    if arguments.small:
        print(f"On at most {SMALL_ROWS:,} rows: only the answers count, and not the times.")
        data.MOST_ROWS, harness.REST, harness.SHORTEST_TURN, arguments.turns = SMALL_ROWS, 0, 0, 1
        chosen = {g: [race._replace(target=None) for race in races] for g, races in chosen.items()}
    cap_memory(arguments.memory)
    warnings.simplefilter("ignore")  # the peers give many, and the answers are checked
    n_failed = 0
    for group, races in chosen.items():
        if races:
            print(f"\n## {group}\n")
            n_failed += print_table(races, arguments.turns, arguments.sort)
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
