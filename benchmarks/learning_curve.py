"""Plot a run's log: python benchmarks/learning_curve.py RUN OUTPUT.png"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

WINDOW = 8  # rollouts; one alone mostly shows which photos it drew
PANELS = {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "recall": "Recall"}

run, output = sys.argv[1:]
rows = [row for row in json.loads(Path(run, "trainer_state.json").read_text())["log_history"] if "episode" in row]
episodes = [row["episode"] for row in rows]
figure, axes = plt.subplots(1, len(PANELS), figsize=(10, 2.8), layout="constrained")
for axis, (name, title) in zip(axes, PANELS.items(), strict=True):
    values = [100 * row[name] for row in rows]
    axis.plot(episodes, values, ".", color="0.7")
    axis.plot(episodes[WINDOW - 1 :], np.convolve(values, np.ones(WINDOW) / WINDOW, "valid"))
    axis.set(title=f"{title} (%)", xlabel="sampled captions", ylim=(0, None))
figure.savefig(output, dpi=90)
