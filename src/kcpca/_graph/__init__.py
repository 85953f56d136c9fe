"""Graphs of rows: their weights, their spectra, their paths and their local geometry."""
