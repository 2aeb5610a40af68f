# With abseil.yml, what a CMake build needs. See tools/cmake-prefixes.
channels: [conda-forge]
dependencies:
  - libhwy=1.4.0
  - liblbfgs=1.10
  - nlohmann_json=3.12.0
  - cli11=2.7.2
