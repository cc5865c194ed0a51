"""Speed and accuracy beside the peers, on real data. Run `python -m benchmarks --help` in the checkout."""
