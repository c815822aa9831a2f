"""A benchmark run as a table, and as a chart of the headline rows."""

import argparse
import json
import os
from collections import defaultdict
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from .contenders import DENSE, FLOOR

SECTIONS = {
    "bench_assign": "Assignment",
    "bench_points": "Assignment to points",
    "bench_matching": "Hungarian matching and proposals",
    "bench_mining": "Mining",
    "bench_losses": "Losses",
    "bench_iou": "IoU matrix",
    "bench_detect": "Suppression and detection",
    "bench_portable_detect": "Detection in a framework's own ops",
    "bench_boxes": "Box arithmetic and anchors",
    "bench_frameworks": "Frameworks",
    "bench_portable": "The portable backend",
    "bench_sizes": "Other sizes, through each library",
    "bench_data": "VOC and the command line",
    "bench_formats": "COCO, YOLO and anchor fitting",
    "bench_start": "Start-up",
}
HEADLINES = [
    "task-aligned, 16 x 8,400 points, mosaics",
    "task-aligned, 16 x 8,400 points, crowds of 100 to 700",
    "SimOTA, 16 x 8,400 points, mosaics",
    "ATSS, 16 x 8,400 points, mosaics",
    "FCOS, 16 x 8,400 points, mosaics",
    "Hungarian, 16 x 300 queries, mosaics",
    "assign, SSD300 x 32, 3 boxes each",
    "assign, 201,600 anchors x 4 crowds of 130",
    "mining, 32 x 8732",
    "multibox loss with gradients, 32 x 8732 x 21",
    "IoU, 100 x 8732",
    "nms, 9,000 boxes",
    "detect, 8 x 8732 x 21, trained scores",
]
PACKAGES = (
    "numpy numba torch torchvision tensorflow-cpu jax nvidia-dali-cuda120 powerboxes cython_bbox "
    "hotcoco pycocotools ultralytics pixeltable-yolox mmdet transformers rfdetr"
)


class Row:
    def __init__(self):
        self.section, self.seconds = None, {}
        self.peak_mb, self.unmatched = {}, {}  # By contender, as the seconds are.

    def fastest_peer(self):
        others = self.seconds.keys() - {FLOOR, DENSE}
        peers = sorted(name for name in others if not name.startswith("gpubox"))
        return min(peers, key=self.seconds.get, default=None)

    def ratio(self):
        return self.seconds[self.fastest_peer()] / self.seconds["gpubox"]


def read_rows(run):
    rows = defaultdict(Row)
    for entry in run["benchmarks"]:
        row, extra = rows[entry["group"]], entry["extra_info"]
        row.section = Path(entry["fullname"].partition("::")[0]).stem
        seconds = extra.get("seconds_after_start_up", entry["stats"]["median"])
        row.seconds[extra["contender"]] = seconds
        for figures, name in (row.peak_mb, "peak_mb"), (row.unmatched, "unmatched"):
            if extra.get(name) is not None:
                figures[extra["contender"]] = extra[name]
    return {name: row for name, row in rows.items() if "gpubox" in row.seconds}


def duration(seconds):
    if seconds is None:
        return ""
    scale, unit = (1e6, "µs") if seconds < 9.995e-4 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def times(ratio):
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def beside_peers(figures, unit=""):
    """gpubox's figure, and then each peer's with its name."""
    ordered = sorted(figures.items(), key=lambda item: item[0] != "gpubox")
    return "; ".join(f"{name} {value:,.0f}{unit}" for name, value in ordered).removeprefix(
        "gpubox "
    )


def cells(name, row):
    peer, floor, ours = row.fastest_peer(), row.seconds.get(FLOOR), row.seconds["gpubox"]
    return {
        "Work": name,
        "gpubox": duration(ours),
        "Fastest peer": f"{duration(row.seconds[peer])}, {peer}" if peer else "",
        "Peer / gpubox": f"**{times(row.ratio())}**" if peer else "",
        "Dense, compiled / gpubox": times(row.seconds[DENSE] / ours)
        if DENSE in row.seconds
        else "",
        "gpubox / floor": times(ours / floor) if floor else "",
        "Via torch": duration(row.seconds.get("gpubox via torch")),
        "Via TensorFlow": duration(row.seconds.get("gpubox via TensorFlow")),
        "Via JAX": duration(row.seconds.get("gpubox via JAX")),
        "Peak memory": beside_peers(row.peak_mb, " MB"),
        "Boxes without a positive": beside_peers(row.unmatched),
    }


def tables(rows):
    ordered = sorted(rows.items(), key=lambda item: list(SECTIONS).index(item[1].section))
    for section, members in groupby(ordered, lambda item: item[1].section):
        body = [cells(*member) for member in members]
        columns = [column for column in body[0] if any(line[column] for line in body)]
        lines = [columns, ["---"] * len(columns), *([line[c] for c in columns] for line in body)]
        yield f"## {SECTIONS[section]}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def heading(run):
    machine = run["machine_info"]
    vectors = "with" if "avx512f" in machine["cpu"].get("flags", ()) else "without"
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    return (
        "# Benchmark results\n\n"
        "Written by `scripts/bench`; [Performance](performance.md) gives the method. "
        f"Median times on {os.cpu_count()} cores ({machine['cpu']['brand_raw']}, {vectors} "
        f"AVX-512), with Python {machine['python_version']}, {versions}.\n"
    )


def draw_chart(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes, shown = figure.subplots(), [rows[name] for name in HEADLINES]
    bars = axes.barh(HEADLINES, [row.ratio() - 1 for row in shown], left=1, color="#0072b2")
    axes.bar_label(bars, [f"{times(row.ratio())} {row.fastest_peer()}" for row in shown], padding=4)
    axes.set(xscale="log", xlim=(1, 20 * max(row.ratio() for row in shown)))
    axes.set_xlabel(f"times faster than the fastest peer, on {os.cpu_count()} CPU cores")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON file that pytest-benchmark wrote")
    parser.add_argument("--docs", type=Path, help="write the page and the chart into this folder")
    args = parser.parse_args()
    run = json.loads(args.run.read_text("utf-8"))
    rows = read_rows(run)
    page = "\n".join([heading(run), *tables(rows)])
    print(page)
    if args.docs:
        (args.docs / "benchmarks.md").write_text(page, "utf-8")
        draw_chart(rows, args.docs / "images/speed.png")


if __name__ == "__main__":
    main()
