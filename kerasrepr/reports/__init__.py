"""Plots and HTML, made from finished results."""
