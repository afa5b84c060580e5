"""Referring expressions made from a detector's output (Jiang et al., 2022). See docs/pseudo-q.md."""
