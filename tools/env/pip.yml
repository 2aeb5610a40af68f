# A bare Python. Its version is an argument of tools/provision.
channels: [conda-forge]
dependencies:
  - pip
