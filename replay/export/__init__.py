"""Exports sessions as documents, traces, trajectories or tables. `formats` lists the formats."""
