"""How often the range of `gpuexp estimate` holds a real run on the other card. It needs no GPU.

gpuexp experiment=benchmarks/points.yaml   # on each card
python benchmarks/other_card.py TARGET_SWEEP SOURCE_SWEEP...
"""

import sys

from reporting import print_table
from sweeps import command_json

import gpuexp

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    target = gpuexp.load(sys.argv[1])
    real_s, card = target.groupby("point").time_s.median().dropna(), target.device.iloc[0]
    rows, held = [], 0
    for source in sys.argv[2:]:
        for point in command_json("estimate", source, "--on", card)["points"]:
            if point["point"] in real_s and point["high_s"]:
                times_s = point["low_s"], real_s[point["point"]], point["high_s"]
                low, real, high = (time_s / point["time_s"] for time_s in times_s)
                held += (holds := low <= real <= high)
                verdict = "yes" if holds else "no"
                rows.append([point["point"], f"{low:.2f} to {high:.2f}", f"{real:.3f}", verdict])
    print_table(f"Time on {card} over the source's", ["Point", "Range", "Real", "Held"], rows)
    print(f"\nThe range held for {held} of {len(rows)} points.")
