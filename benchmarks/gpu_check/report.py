"""The check's one report, in Markdown. What matters most comes last, where a terminal leaves it in sight."""

import statistics

from benchmarks.gpu_check.running import Outcome

_STUDY_RUNS = 30


def _block(text: str, most_lines: int) -> str:
    return "\n".join(["```", *(line[:300] for line in text.strip().splitlines()[-most_lines:]), "```"])


def write(outcomes: dict[str, Outcome], heading: str, seconds: float) -> str:
    figures = {name: outcome.figures for name, outcome in outcomes.items()}
    sections = [f"# GPU check\n\n{heading}"]
    for facts in figures.get("inputs", []):
        sections.append(", ".join(f"{name} {value}" for name, value in facts.items()))
    for name, outcome in outcomes.items():
        if outcome.code != 0 and outcome.errors.strip():
            sections.append(f"## {name} {outcome.verdict}\n\n{_block(outcome.errors, 40)}")
    for name in ("tests", "self-check"):
        if name in outcomes:
            lines = 300 if outcomes[name].code != 0 or name == "self-check" else 1
            sections.append(f"## {name}\n\n{_block(outcomes[name].output, lines)}")
    for line in figures.get("steps", []):
        if "profile" in line:
            sections.append(f"## The kernels of one step on MRPC\n\n{_block(line['profile'], 20)}")
    timed = [line for name in ("steps", "trainer", "compiled") for line in figures.get(name, []) if "step" in line]
    sections += [_steps(timed), _study(figures.get("study", []), figures.get("loop", []))]
    rows = [f"| {name} | {own.verdict} | {own.seconds:.0f} | {own.part.limit:.0f} |" for name, own in outcomes.items()]
    table = ["| part | | seconds | limit |", "|---|---|--:|--:|", *rows, f"| all | | {seconds:.0f} | |"]
    return "\n\n".join([*filter(None, sections), "## Parts", "\n".join(table)]) + "\n"


def _steps(lines: list[dict]) -> str:
    if not lines:
        return ""
    milliseconds = {(line["task"], line["who"]): 1000 * line["step"] for line in lines}
    tasks, contenders = (list(dict.fromkeys(line[name] for line in lines)) for name in ("task", "who"))
    rows = []
    ratios = []
    for task in tasks:
        peers = [time for (own, who), time in milliseconds.items() if own == task and who.startswith("Trainer")]
        cells = [f"{milliseconds[task, who]:.1f}" if (task, who) in milliseconds else "" for who in contenders]
        if peers and (task, "evalcore") in milliseconds:
            ratios.append(min(peers) / milliseconds[task, "evalcore"])
            cells.append(f"{ratios[-1]:.2f}×")
        rows.append(f"| {task} | {' | '.join(cells)} |")
    head = [f"| task | {' | '.join(contenders)} | against the best Trainer |", "|---|" + "--:|" * (len(contenders) + 1)]
    notes = []
    ours = [line for line in lines if line["who"] == "evalcore"]
    if ours:
        setup = statistics.median(line["setup"] for line in ours)
        notes.append(f"evalcore chose {ours[0]['path']}. First sight of a task's shapes costs it {setup:.1f} s.")
    if ratios:
        mean = statistics.geometric_mean(ratios)
        notes.append(f"The geometric mean is {mean:.2f}× (goal: 3×), and the lowest {min(ratios):.2f}× (goal: 1×).")
    return "\n".join(["## Milliseconds for a step at batch 32", "", *head, *rows, "", " ".join(notes)])


def _study(ours: list[dict], loop: list[dict]) -> str:
    if not ours:
        return ""
    last = ours[-1]
    text = f"{last['done']} of {last['of']} runs were done in {last['seconds']:.0f} s, up to {last['at_once']} at once"
    text += f", on the path {', '.join(last['paths']) or 'none'}."
    if loop:
        scaled = _STUDY_RUNS * loop[0]["seconds"]
        text += f" A loop over Trainer would take {scaled:.0f} s, scaled from one run on MRPC."
        if last["done"] == _STUDY_RUNS:
            text += f" That is {scaled / last['seconds']:.2f}× as long (goal: 6×)."
    return f"## A study\n\n{text}"
