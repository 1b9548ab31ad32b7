"""Time every feature beside its peer or baseline: `python -m experiments.benchmarks [AREA ...]`."""

import argparse
import importlib
import pkgutil
from pathlib import Path

HERE = Path(__file__).parent


def main() -> None:
    """Print one Markdown table for each area. An area is a module here with `rows(large)`."""
    modules = (module.name for module in pkgutil.iter_modules([str(HERE)]))
    areas = [name for name in modules if "\ndef rows(" in (HERE / f"{name}.py").read_text(encoding="utf-8")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(areas)}; all by default")
    parser.add_argument("--large", action="store_true", help="add the large inputs and the slow peers")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"unknown area {', '.join(unknown)}; choose from {', '.join(areas)}")
    for area in options.areas or areas:
        print(f"\n## {area}\n\n| Feature | Input | Seconds | Baseline | Its seconds | Ratio | Quality |")
        print("|---|---|---|---|---|---|---|")
        for row in importlib.import_module(f"{__package__}.{area}").rows(options.large):
            other = row.baseline_seconds
            versus = "not run | " if other is None else f"{other:.3g} | {other / row.seconds:.3g}×"
            cells = [row.feature, row.input, f"{row.seconds:.3g}", row.baseline, versus, row.quality]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
