# With abseil.yml, what a CMake build needs: see tools/cmake-prefixes. Bazel takes Eigen from here.
channels: [conda-forge]
dependencies:
  - libhwy=1.4.0
  - liblbfgs=1.10
  - eigen=3.4.0
  - nlohmann_json=3.12.0
  - cli11=2.6.2
