"""Runs vLLM's or SGLang's server on this CPU, on loopback and with usage reports off."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import llama_server
import tomllib

_PRIVATE = {
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "CUDA_VISIBLE_DEVICES": "",
}
_VLLM = "-m vllm.entrypoints.cli.main serve {model} --dtype float32 --max-model-len 512"
_VLLM_CPU = _VLLM + (
    ' --enforce-eager --kernel-config {{"enable_jit_warmup":false}} --distributed-executor-backend uni'
    " --kv-cache-memory-bytes 1000000000 --gpu-memory-utilization 0.1"
)


@dataclass(frozen=True)
class Engine:
    installer: str
    command: str
    environment: Mapping[str, str]
    plug_ins: Mapping[str, Mapping[str, str]]


ENGINES = {
    # The runner of Arm, POWER and Z.
    "vllm": Engine(
        "tools/vllm",
        _VLLM_CPU,
        {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CPU_OMP_THREADS_BIND": "nobind"},
        {"vllm.platform_plugins": {"standalone": "engines:standalone_cpu"}},
    ),
    # The runner of GPUs and x86, whose kernels are interpreted: right, but slow.
    "vllm-triton": Engine(
        "tools/vllm",
        _VLLM_CPU,
        {
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_TARGET_DEVICE": "cpu",
            "TRITON_INTERPRET": "1",
        },
        {},
    ),
    # IBM's plug-in, which calls the V1 Sampler.
    "vllm-v1": Engine(
        "tools/vllm v1",
        _VLLM.replace(" --dtype float32", " --max-num-batched-tokens 64"),
        {"SENDNN_INFERENCE_DYNAMO_BACKEND": "eager", "SENDNN_INFERENCE_CP_INTERLEAVE_STEPS": "0"},
        {},
    ),
    "sglang": Engine(
        "tools/sglang",
        "-m sglang.launch_server --model-path {model} --dtype float32 --context-length 512"
        " --device cpu --attention-backend torch_native --disable-overlap-schedule"
        " --max-total-tokens 16384 --skip-server-warmup --sleep-on-idle",
        {"SGLANG_USE_CPU_ENGINE": "1"},
        {},
    ),
}


def standalone_cpu() -> str:
    return "standalone_cpu.Platform"


def _declare(folder: Path, name: str, groups: Mapping[str, Mapping[str, str]]) -> None:
    """As pip would, since kbt comes from Bazel's build."""
    info = folder / f"{name}-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in groups.items():
            print(f"[{group}]", *(f"{k} = {v}" for k, v in points.items()), sep="\n", file=file)


@contextlib.contextmanager
def serving(
    name: str,
    model: Path,
    options: Mapping[str, object] | None,
    flags: Sequence[str] = (),
    *,
    probe: Path | None = None,
    **environment: str,
) -> Iterator[llama_server.Server]:
    """With no `options` it is the stock server. It also runs `plug_in` of the module `probe`."""
    engine = ENGINES[name]
    prefix = subprocess.check_output(engine.installer.split(), text=True).strip()
    words = [word.format(model=model) for word in engine.command.split()]
    kbts = tomllib.loads(Path("pyproject.toml").read_text())["project"]["entry-points"]
    with tempfile.TemporaryDirectory() as site:
        _declare(Path(site), "kbt", kbts)
        _declare(Path(site), "platform", engine.plug_ins)
        path = [site, os.environ["PYTHONPATH"]]
        if probe:
            _declare(Path(site), "probe", dict.fromkeys(kbts, {"probe": f"{probe.stem}:plug_in"}))
            path.append(str(probe.absolute().parent))
        environment = {**_PRIVATE, **engine.environment, **environment}
        environment["PYTHONPATH"] = os.pathsep.join(path)
        environment["KBT_OPTIONS"] = "" if options is None else json.dumps(options)
        command = [f"{prefix}/bin/python", *words, *flags]
        with llama_server.serving(command, **environment) as server:
            yield server
