# For bench/report.py.
channels: [conda-forge]
dependencies:
  - python=3.12
  - matplotlib-base=3.10
