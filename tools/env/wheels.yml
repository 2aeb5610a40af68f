# For tools/wheels.
channels: [conda-forge]
dependencies:
  - python=3.12
  - python-build
  - auditwheel
  - patchelf
  - ccache
  - cmake=4
  - ninja
