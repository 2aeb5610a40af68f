"""The CUDA toolkit of this machine, as @cuda. It is looked for only under --config=cuda."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")
exports_files(["nvcc"])
cc_library(
    name = "runtime",
    srcs = glob(["libcudart_static.a"], allow_empty = True),
    textual_hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
    linkopts = ["-ldl", "-lrt"],
    visibility = ["//visibility:public"],
)
"""

def _cuda_impl(ctx):
    ctx.file("BUILD.bazel", _BUILD, executable = False)
    if not ctx.getenv("KBT_CUDA"):
        ctx.file("nvcc", "#!/bin/sh\necho 'error: build this with --config=cuda' >&2\nexit 1\n")
        return
    nvcc = ctx.path(ctx.getenv("CUDACXX") or ctx.which("nvcc") or fail("put nvcc on PATH, or set CUDACXX")).realpath
    root = nvcc.dirname.dirname
    ctx.file("nvcc", '#!/bin/sh\nexec "%s" "$@"\n' % nvcc)
    ctx.symlink(root.get_child("include"), "include")
    ctx.symlink(root.get_child("lib64", "libcudart_static.a"), "libcudart_static.a")

cuda_repository = repository_rule(_cuda_impl)
