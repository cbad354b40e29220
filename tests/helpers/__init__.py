"""What the tests share. The benchmarks use it too."""
