"""Prints each figure beside its goal, and keeps them all for the JSON file."""

import statistics

from turns import ratio, status


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)):
        value = seconds * scale
        if abs(value) >= 1:
            break
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.1f} MiB"


def medians(times: dict[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def listed(times: dict[str, list[float]]) -> str:
    return ", ".join(f"{name} {duration(seconds)}" for name, seconds in medians(times).items())


class Report:
    def __init__(self):
        self.part, self.rows = None, []

    def say(self, text: str) -> None:
        status("")
        print(text, flush=True)

    def add(self, name, value, note="", *, least=None, most=None, shown=True, **facts) -> dict:
        """With neither `least` nor `most`, the figure has no goal."""
        row = dict(part=self.part, name=name, value=value, least=least, most=most, note=note)
        row["passed"] = value >= least if least else value <= most if most else None
        self.rows.append(row | facts)
        if shown:
            self.show(row)
        return row

    def show(self, row: dict) -> None:
        goal = f">= {row['least']:g}" if row["least"] else f"<= {row['most']:g}" if row["most"] else ""
        verdict = {True: "pass", False: "MISS", None: ""}[row["passed"]]
        value = "-" if row["value"] is None else f"{row['value']:.3g}"
        self.say(f"  {row['name']:<40}{value:>9} {goal:<10}{verdict:<6}{row['note']}")

    def against(self, name, times, peers, goal, note="", **facts) -> dict:
        """Adds the time of the fastest of `peers` over Tycho's, if any of them ran."""
        seconds, ran = medians(times), [peer for peer in peers if peer in times]
        if not ran:
            return self.add(name, None, f"{listed(times)}; no peer ran it")
        fastest = min(ran, key=lambda peer: seconds[peer])
        value = ratio(times[fastest], times["tycho"])
        if "tycho-jit" in times:
            facts["jit"] = ratio(times[fastest], times["tycho-jit"])
            note = f"; ty.jit {facts['jit']:.3g}{note}"
        note = listed(times) + note
        return self.add(name, value, note, least=goal, fastest=fastest, seconds=seconds, **facts)

    def summarize(self, what: str, ratios: dict[str, float], goal: float | None) -> None:
        """Adds the geometric mean of several ratios, and names the worst."""
        if len(ratios) > 1:
            worst, losses = min(ratios, key=lambda k: ratios[k]), sum(r < 1 for r in ratios.values())
            note = f"geometric mean; {losses} under 1; the worst is {worst}, {ratios[worst]:.3g}"
            mean = statistics.geometric_mean(ratios.values())
            self.add(f"{len(ratios)} {what}", mean, note, least=goal)
