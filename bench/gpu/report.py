"""The parts' outcomes and the timings as one Markdown page."""

RESULT_PREFIX = "RESULT "  # Marks a line of a job's output that holds JSON.

_REHEARSAL = (
    "**A rehearsal on a CPU, at tiny sizes and in emulation. No figure here is a GPU's result, "
    "so times are left out.**"
)
_METHOD = (
    "Wall time is the median from the public call until the GPU is idle. Device time lies between "
    "two events around a call that was queued ahead; for a call that waits it includes the host's "
    "share. Peak memory includes the results. Copy bandwidth counts bytes read and written, and a "
    "call's share of it only its output bytes; for a loss, also the logits each time that a "
    "pass reads them all. Agreement is how much of the first result equals "
    "gpubox's, which runs with its defaults; the peers of assignment force matches by another "
    "rule, or not at all."
)


def render(outcomes, rehearse):
    results = [result for outcome in outcomes for result in outcome["results"]]
    machine = next((result for result in results if "versions" in result), {})
    versions = ", ".join(f"{name} {number}" for name, number in machine.get("versions", {}).items())
    lines = [
        "# gpubox on " + ("no GPU" if rehearse else machine.get("card", "an unknown card")),
        *(["", _REHEARSAL] if rehearse else []),
        *("", versions, ""),
        *_table(
            ["Part", "Outcome", "Seconds"],
            [[each["part"], each["status"], f"{each['seconds']:.0f}"] for each in outcomes],
        ),
    ]
    rows = [result for result in results if "row" in result]
    if rows and not rehearse:
        lines += ["", _METHOD]
    for row in rows:
        lines += ["", f"## {row['row']}" + (" (rehearsal)" if rehearse else ""), ""]
        lines += _timings(row, rehearse)
    return "\n".join(lines) + "\n"


def _timings(row, rehearse):
    fastest_peer = min(
        (peer["wall"] for peer in row["peers"].values() if "wall" in peer), default=0
    )
    all_peers_ran = all("wall" in peer for peer in row["peers"].values())
    lines = []
    for name, figures in (row["ours"] | row["peers"]).items():
        if "error" in figures:
            lines.append([f"{name} failed: {figures['error']}", *[""] * 6])
            continue
        speedup = share = ""
        if name in row["ours"]:
            ratio = fastest_peer / figures["wall"]
            speedup = f"{ratio:.1f}x" if fastest_peer else ""
            speedup += _verdict(ratio, all_peers_ran and row["speedup"], "{}x")
            moved = figures["output_bytes"] + row.get("read_bytes", 0)
            ratio = moved / figures["wall"] / row["copy_bandwidth"]
            share = f"{ratio:.0%}" + _verdict(ratio, row["bandwidth"], "{:.0%}")
        lines.append(
            [
                name,
                _scaled(figures["wall"], 1e6, "{:,.0f}"),
                _scaled(figures.get("device"), 1e6, "{:,.0f}"),
                _scaled(figures["peak_bytes"], 1e-6, "{:,.1f}"),
                _scaled(figures.get("agreement"), 1, "{:.1%}"),
                speedup,
                share,
            ]
        )
    copying = f"Of {row['copy_bandwidth'] / 1e9:,.0f} GB/s"
    header = ["", "Wall µs", "Device µs", "Peak MB", "Agreement", "Over the fastest peer", copying]
    if rehearse:  # Of all these figures, only one means something on a CPU.
        shown = 0, header.index("Agreement")
        header, *lines = ([cells[i] for i in shown] for cells in (header, *lines))
    return _table(header, lines)


def _verdict(ratio, target, form):
    if not target:
        return ""
    least, aim = target
    if ratio < least:
        return f", **short of {form.format(least)}**"
    if aim is not None and ratio >= aim:
        return f", meets the aim of {form.format(aim)}"
    return f", meets {form.format(least)}"


def _scaled(value, factor, form):
    return "" if value is None else form.format(value * factor)


def _table(header, lines):
    return ["| " + " | ".join(cells) + " |" for cells in (header, ["---"] * len(header), *lines)]
