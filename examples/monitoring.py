"""Watches a simulated reactor in which a thermometer starts to drift, and saves monitoring.png."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from kcpca import KernelPCAMonitor, plot

rng = np.random.default_rng(0)


def reactor(minutes: int) -> pd.DataFrame:
    """Seven sensors, which follow the feed and the weather."""
    feed, weather = lfilter([0.44], [1, -0.9], rng.normal(size=(2, minutes)))
    noise = 0.15 * rng.normal(size=(6, minutes))
    readings = {
        "feed (t/h)": 120 + 8 * (feed + noise[0]),
        "pressure (kPa)": 2700 + 15 * (feed + 0.1 * feed**2 + noise[1]),
        "inlet (°C)": 21 + 3 * (weather + noise[2]),
        "core (°C)": 120 + 1.5 * (feed + 0.5 * weather + noise[3]),
        "coolant (m³/h)": 41 + 2 * (feed + weather + noise[4]),
        "product (t/h)": 97 + 6 * (np.tanh(feed) + noise[5]),
        "relief valve (%)": 0.0,
    }
    return pd.DataFrame(readings).rename_axis("minute")


monitor = KernelPCAMonitor(random_state=0).fit(reactor(5000))
today = reactor(600)
today["core (°C)"] += 0.01 * np.maximum(today.index - 300, 0)
alarms = today[monitor.predict(today) == -1]
print(
    f"alarms before the drift: {(alarms.index < 300).sum()}, after: {(alarms.index >= 300).sum()}"
)
print("most to blame:", monitor.contributions(alarms).mean().idxmax())

figure, axes = plt.subplot_mosaic(
    [["t2", "why"], ["spe", "why"]], figsize=(10, 4.6), width_ratios=[2, 1], layout="constrained"
)
for statistic in "t2", "spe":
    plot.control_chart(monitor, today, statistic, ax=axes[statistic])
plot.contributions(monitor, alarms, ax=axes["why"])
figure.savefig("monitoring.png", dpi=80)
