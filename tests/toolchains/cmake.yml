channels: [conda-forge]
dependencies:
  - cmake=4
  - ninja
