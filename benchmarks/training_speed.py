"""Clicks per second of XLingNRMS and of Microsoft Recommenders' NRMS, on the same MIND clicks."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks.peer import PEER, parse_peer_arguments, run_peer
from benchmarks.shared import PAPER, get_direction_flags, train

VARIANTS = {
    "default": {},
    "default, live signals": {"live_signals": True},
    "default, float32 only": {"enable_amp": False},
    "paper's recipe": PAPER,
    "paper's recipe, masking and alignment off": PAPER | {"masking": False, "alignment_weight": 0},
}


def main() -> None:
    arguments = parse_peer_arguments(__doc__)
    flags = get_direction_flags("mind2ebnerd", arguments) | {
        "shots": 0,
        "epochs": 1,
        "use_gpu": False,
    }

    speeds = {name: [] for name in (PEER, *VARIANTS)}
    memory = dict.fromkeys(speeds, 0.0)

    def record_round(name: str, speed: float, peak: float) -> None:
        speeds[name].append(speed)
        memory[name] = max(memory[name], peak)

    with TemporaryDirectory() as temporary_directory:
        for name, variant in VARIANTS.items():  # Converting would count towards a run's peak.
            train(flags | variant | {"epochs": 0, "output_dir": Path(temporary_directory, name)})
        for round_ in range(arguments.rounds):  # Alternating spreads any drift evenly.
            measured = run_peer(arguments, "train", arguments.data / "mind" / "train", batch=80)
            record_round(PEER, measured["clicks_per_second"], measured["peak_gb"])
            for name, variant in VARIANTS.items():
                result = train(
                    flags | variant | {"output_dir": Path(temporary_directory, f"{name} {round_}")}
                )
                [epoch] = result["epochs"]
                record_round(name, epoch["source_clicks"] / epoch["seconds"], result["peak_gb"])

    rows = [
        [
            name,
            f"{median(values):.0f} ({min(values):.0f} to {max(values):.0f})",
            median(values) / median(speeds[PEER]),
            memory[name],
        ]
        for name, values in speeds.items()
    ]
    print(tabulate(rows, ["", "clicks per second", "ratio", "peak GB"], "github", floatfmt=".1f"))
    print(f"\nPeer: {measured['versions']}. Ours: {result['versions']}.")
    print(f"bfloat16 by default: {result['config']['enable_amp']}.")


if __name__ == "__main__":
    main()
