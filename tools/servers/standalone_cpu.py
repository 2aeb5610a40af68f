"""A platform for vLLM that gives x86 the runner of Arm, POWER and Z.

x86's own runner needs triton-cpu, which has no package, or else Triton's slow interpreter.
"""

from typing import Any
from unittest import mock

from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):  # type: ignore[misc]
    @classmethod
    def uses_standalone_cpu_model_runner(cls) -> bool:
        return True

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        with mock.patch("vllm.triton_utils.HAS_TRITON", True):  # The check asks x86 for it.
            super().check_and_update_config(config)
