# Offline build (tools/bazel). Online consumers use MODULE.bazel, with the same labels.
workspace(name = "kbt")

load("//tools/deps:repos.bzl", "offline_repositories")

offline_repositories()
