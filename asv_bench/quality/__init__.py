"""Checks of accuracy, published results and tuning. Run each as `python -m quality.NAME`."""
