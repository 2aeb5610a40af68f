"""Other samplers, which the benchmarks time beside kbt."""
