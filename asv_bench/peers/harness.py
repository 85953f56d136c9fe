"""What a race is, how a peer's settings are found, and how both sides are timed."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from peers.tables import duration

REST = 0.2  # seconds before each turn, because BLAS's threads spin after a call
SHORTEST_TURN = 0.03  # seconds; a quicker call is repeated
LONG_RACE = 10  # seconds, after which two turns are enough
NOISE = 1.25  # a setting this much slower than another, in one turn, may yet be the quicker

Call = Callable[[], Any]


class NoPeerError(ModuleNotFoundError):
    """None of the peers of a race is installed."""


class Verdict(NamedTuple):
    agrees: bool
    remark: str
    is_as_good: bool = True  # whether an approximate peer has reached our accuracy


Judge = Callable[[Any, Any], Verdict]  # of our answer and a peer's


class Effort(NamedTuple):
    """A count, such as of landmarks, that buys a peer accuracy with time."""

    keyword: str
    least: int
    most: int
    guess: int = 0


class Peer(NamedTuple):
    name: str
    call: Callable[..., Any]  # takes a variant's keywords and the effort's
    variants: Sequence[dict] = ({},)  # from the most accurate to the least
    effort: Effort | None = None
    needs: str = "sklearn"  # without this module, the peer is left out and the table says so


class Contest(NamedTuple):
    ours: Call
    peers: Sequence[Peer]
    judge: Judge
    remark: Callable[[], str] = str  # asked after the timing
    scale: float = 1  # of the peer's time, if its job is a known share of ours


class Race(NamedTuple):
    interface: str
    setup: Callable[..., Contest | AbstractContextManager[Contest]]  # of the rows and the options
    rows: Any
    options: dict
    target: float | None  # the least ratio that the project aims for

    @property
    def work(self) -> str:
        words = [v if isinstance(v, str) else f"{k} = {v}" for k, v in self.options.items()]
        return ", ".join([*words, str(self.rows)])


class Trial(NamedTuple):
    name: str
    setting: dict
    effort: int
    call: Call
    seconds: float
    verdict: Verdict


class Result(NamedTuple):
    ours: float
    theirs: float
    agrees: bool
    remark: str


def races(interface: str, setup: Callable, targets: dict, **options: Sequence) -> list[Race]:
    """A race for each of the rows that have a target, with each combination of the options."""
    return [
        Race(interface, setup, rows, dict(zip(options, values, strict=True)), target)
        for rows, target in targets.items()
        for values in itertools.product(*options.values())
    ]


def turn(call: Call) -> tuple[float, Any]:
    """After a rest, the best time of the calls that fill a turn, and the first one's answer."""
    time.sleep(REST)
    times, answer = [], None
    while not times or sum(times) < SHORTEST_TURN:
        start = time.perf_counter()
        latest = call()
        times.append(time.perf_counter() - start)
        answer = latest if len(times) == 1 else answer
    return min(times), answer


def best_times(*calls: Call, turns: int = 3) -> list[float]:
    """The best time of each call, in turns taken alternately."""
    rounds: list[list[float]] = []
    while len(rounds) < turns and (len(rounds) < 2 or sum(map(sum, rounds)) < LONG_RACE):
        rounds.append([turn(call)[0] for call in calls])
    return [min(times) for times in zip(*rounds, strict=True)]


def least_effort(is_enough: Callable[[int], bool], effort: Effort) -> int:
    """To within a tenth, by doubling or halving the guess and then bisecting. Else the most."""
    least = min(effort.least, effort.most)
    count = min(max(effort.guess, least), effort.most)
    too_few = enough = None
    while True:
        too_few, enough = (too_few, count) if is_enough(count) else (count, enough)
        if enough == least or too_few == effort.most:
            return count
        if enough is None:
            count = min(2 * count, effort.most)
        elif too_few is None:
            count = max(count // 2, least)
        elif enough > max(1.1 * too_few, too_few + 1):
            count = round(math.sqrt(too_few * enough))
        else:
            return enough


def search(peers: Sequence[Peer], judge: Callable[[Any], Verdict]) -> list[Trial]:
    """Try the peers' settings, as few as will show the quickest that reaches our accuracy."""
    trials: list[Trial] = []

    def is_enough(peer: Peer, variant: dict, count: int = 0) -> bool:
        """Whether more effort is useless: the answer is as good, or it already costs too much."""
        setting = variant | ({peer.effort.keyword: count} if peer.effort else {})
        call = partial(peer.call, **setting)
        try:
            seconds, answer = turn(call)
        except MemoryError:
            return True
        if any(_is_fair(trial) and seconds > NOISE * trial.seconds for trial in trials):
            return True
        trials.append(Trial(peer.name, setting, count, call, seconds, judge(answer)))
        return trials[-1].verdict.is_as_good

    for peer in peers:
        effort = peer.effort
        for variant in peer.variants:
            if effort is None:
                is_enough(peer, variant)
            else:  # the next variant is no more accurate, so it needs no less
                count = least_effort(partial(is_enough, peer, variant), effort)
                effort = effort._replace(least=count, guess=count)
    if not trials:
        raise MemoryError("no peer fits in the memory allowed")
    return trials


def _is_fair(trial: Trial) -> bool:
    return trial.verdict.agrees and trial.verdict.is_as_good


def finalists(trials: list[Trial]) -> list[Trial]:
    """The quickest fair trials. Failing those, one that contradicts us, or else the nearest."""
    fair = sorted(filter(_is_fair, trials), key=lambda trial: trial.seconds)
    if fair:
        return [trial for trial in fair[:3] if trial.seconds <= NOISE * fair[0].seconds]
    against = [trial for trial in trials if not trial.verdict.agrees]
    return against[:1] or [max(trials, key=lambda trial: (trial.effort, -trial.seconds))]


def rivals_in(contest: Contest) -> tuple[list[Trial], list[Trial]]:
    """The finalists, and all the trials, of the peers that are installed."""
    if not (peers := [peer for peer in contest.peers if find_spec(peer.needs)]):
        missing = sorted({peer.needs for peer in contest.peers})
        raise NoPeerError(f"the peer needs {' or '.join(missing)}")
    trials = search(peers, partial(contest.judge, contest.ours()))
    return finalists(trials), trials


def run(race: Race, turns: int = 3) -> Result:
    prepared = race.setup(race.rows, **race.options)
    with nullcontext(prepared) if isinstance(prepared, Contest) else prepared as contest:
        missing = sorted({peer.needs for peer in contest.peers if not find_spec(peer.needs)})
        rivals, trials = rivals_in(contest)
        ours, *theirs = best_times(contest.ours, *(rival.call for rival in rivals), turns=turns)
        seconds, best = min(zip(theirs, rivals, strict=True), key=lambda pair: pair[0])

        setting = ", ".join(f"{key}={value}" for key, value in best.setting.items())
        remarks = [f"{best.name}{f' ({setting})' if setting else ''}: {best.verdict.remark}"]
        remarks += ["the peer falls short of our accuracy"] * (not best.verdict.is_as_good)
        remarks += [
            f"{trial.name} takes {duration(trial.seconds)}, but {trial.verdict.remark}"
            for trial in trials
            if trial.name != best.name and trial.seconds < seconds and not _is_fair(trial)
        ]
        remarks += [contest.remark(), *(f"raced without {module}" for module in missing)]
    remark = "; ".join(filter(None, remarks))
    return Result(ours, contest.scale * seconds, bool(best.verdict.agrees), remark)
