"""Markdown tables, printed a row at a time."""


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")  # or 999.7 µs would print as 1e+03
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
