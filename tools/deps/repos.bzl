"""Exposes the libraries of a conda prefix under their upstream Bazel labels."""

load(":cuda.bzl", "cuda_repository")

def _stub_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stub = repository_rule(_stub_impl, attrs = {"files": attr.string_dict()})

_LOAD = 'load("@rules_cc//cc:defs.bzl", "cc_library")'

_TARGET = """
cc_library(name = {name}, deps = ["//:headers"], linkopts = {linkopts}, visibility = ["//visibility:public"])
"""

def _prefix(ctx):
    if getattr(ctx.attr, "override", "") and ctx.getenv(ctx.attr.override):
        return ctx.getenv(ctx.attr.override)
    if ctx.attr.environment:
        ctx.watch(ctx.attr.environment)
        result = ctx.execute([Label("//tools:provision"), ctx.attr.environment])
        if result.return_code:
            fail(result.stderr)
        return result.stdout.strip()
    return ctx.getenv("KBT_PREFIX") or fail("KBT_PREFIX is not set: run tools/bazel instead of bazel")

def _conda_impl(ctx):
    prefix = _prefix(ctx)
    lib = prefix + "/lib"
    present = sorted([f.basename for f in ctx.path(lib).readdir()])
    for name in ctx.attr.include:
        ctx.symlink(prefix + "/include/" + name, "include/" + name.split("/")[-1])
    builds = {"": """
cc_library(name = "headers", textual_hdrs = glob(["include/**"]), includes = ["include"], visibility = ["//:__subpackages__"])
"""}
    for label, patterns in ctx.attr.targets.items():
        package, name = label.split(":")
        files = []
        for pattern in patterns:
            head, star, tail = pattern.partition("*")
            found = [f for f in present if (f.startswith(head) and f.endswith(tail) if star else f == head)]
            if not found:
                fail("no %s in %s" % (pattern, lib))
            files += [lib + "/" + f for f in found]

        # One word, so that Bazel cannot reorder it. --as-needed drops the unused libraries.
        linkopts = ["-Wl,--push-state,--as-needed,--start-group,%s,--end-group,--pop-state" % ",".join(files)] if files else []
        if [f for f in files if f.endswith(".so")]:
            linkopts.append("-Wl,-rpath," + lib)
        if files and ctx.attr.override and ctx.getenv(ctx.attr.override):
            # What the user built may need a newer C library than the toolchain links against.
            linkopts.append("-Wl,--allow-shlib-undefined")
        builds[package] = builds.get(package, "") + _TARGET.format(name = repr(name), linkopts = linkopts)
    for package, text in builds.items():
        ctx.file((package or ".") + "/BUILD.bazel", _LOAD + text, executable = False)

conda_repository = repository_rule(_conda_impl, attrs = {
    "environment": attr.label(doc = "A prefix of its own, installed on first use."),
    "include": attr.string_list(doc = "Files or folders under PREFIX/include."),
    "override": attr.string(doc = "An environment variable that may name another prefix."),
    "targets": attr.string_list_dict(doc = "'package:name' to files under PREFIX/lib; one * allowed."),
})

_PYTHON_BUILD = _LOAD + """
exports_files(["python"])
cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    textual_hdrs = glob(["include/**", "nanobind/**/*.h", "nanobind/src/*.cpp"]),
    includes = ["include", "nanobind/include", "nanobind/ext/robin_map/include"],
    copts = ["-fvisibility=hidden", "-fno-strict-aliasing", "-w"],
    visibility = ["//visibility:public"],
)
"""

def _python_impl(ctx):
    python = _prefix(ctx) + "/bin/python"
    where = "import nanobind, sysconfig; print(sysconfig.get_path('include')); print(nanobind.__path__[0])"
    include, nanobind = ctx.execute([python, "-c", where]).stdout.splitlines()
    ctx.symlink(include, "include")
    ctx.symlink(nanobind, "nanobind")
    ctx.file("python", '#!/bin/sh\nexec "%s" "$@"\n' % python)
    ctx.file("BUILD.bazel", _PYTHON_BUILD, executable = False)

_python_repository = repository_rule(_python_impl, attrs = {"environment": attr.label()})

def _optional_repositories(_ctx = None):
    conda_repository(
        name = "llama_cpp",
        environment = Label("//tools:env/llama.yml"),
        include = ["llama.h", "ggml.h", "ggml-alloc.h", "ggml-backend.h", "ggml-cpu.h", "ggml-opt.h", "gguf.h"],
        override = "KBT_LLAMA_PREFIX",
        targets = {":llama": ["libllama.so", "libggml.so", "libggml-base.so"]},
    )
    _python_repository(name = "python_env", environment = Label("//tools:env/python.yml"))
    cuda_repository(name = "cuda")

optional = module_extension(_optional_repositories)

# Add only labels that exist upstream: a made-up one would work here and break online.
_ABSL = [
    "cleanup:cleanup",
    "status:status",
    "status:statusor",
    "strings:str_format",
    "strings:strings",
]

def offline_repositories():
    """Declares every external repository of the offline build."""

    # Bazel 7 loads these while it resolves toolchains, even for pure C++.
    cc_rules = ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
    cc_files = {"cc/%s.bzl" % r: "%s = native.%s\n" % (r, r) for r in cc_rules}
    _stub(name = "rules_cc", files = cc_files | {"cc/BUILD": "", "cc/defs.bzl": "".join(cc_files.values())})
    _stub(name = "rules_shell", files = {"shell/BUILD": ""} | {"shell/%s.bzl" % r: "%s = native.%s\n" % (r, r) for r in ["sh_binary", "sh_test"]})
    _stub(name = "bazel_skylib", files = {"BUILD": "", "bzl_library.bzl": "def bzl_library(**_):\n    pass\n"})
    _stub(name = "rules_python", files = {"python/BUILD": "", "python/defs.bzl": "py_binary = native.py_binary\npy_test = native.py_test\n"})

    conda_repository(
        name = "abseil-cpp",
        environment = Label("//tools:env/abseil.yml"),
        include = ["absl"],
        targets = {"absl/" + t: ["libabsl_*.a"] for t in _ABSL},
    )
    conda_repository(name = "googletest", include = ["gtest", "gmock"], targets = {
        ":gtest": ["libgmock.so", "libgtest.so"],
        ":gtest_main": ["libgmock_main.so", "libgmock.so", "libgtest.so"],
    })
    conda_repository(name = "google_benchmark", include = ["benchmark"], targets = {
        ":benchmark": ["libbenchmark.so"],
    })
    conda_repository(name = "highway", include = ["hwy"], targets = {
        ":hwy": ["libhwy.so"],
        ":math": [],
    })
    conda_repository(name = "nlohmann_json", include = ["nlohmann"], targets = {":json": []})
    conda_repository(name = "cli11", include = ["CLI"], targets = {":cli11": []})
    conda_repository(
        name = "eigen",
        environment = Label("//tools:env/sources.yml"),
        include = ["eigen3/Eigen"],
        targets = {":eigen": []},
    )
    conda_repository(name = "liblbfgs", include = ["lbfgs.h"], targets = {":lbfgs": ["liblbfgs.a"]})
    _optional_repositories()
