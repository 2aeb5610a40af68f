"""Python survives any array, an interrupt, its own exit and a lack of memory."""

import array
import ctypes
import itertools
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import kbt

FOUR = [1, 3, 0.2, -1]


def greedy(row, mask=None):
    return kbt.Sampler(temperature=0).sample(row, mask)


def run(program):
    result = subprocess.run(
        [sys.executable, "-c", "import kbt, numpy as np\n" + textwrap.dedent(program)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.parametrize(
    "row",
    [
        (ctypes.c_float * 4)(*FOUR),
        (ctypes.c_double * 4 * 1)((*FOUR,)),
        memoryview(array.array("f", FOUR)),
        np.array(FOUR, ">f4"),
        np.array(FOUR, ml_dtypes.bfloat16),
        np.rec.fromarrays([np.zeros(4, np.int8), np.array(FOUR, np.float32)])["f1"],
        np.ma.array([9, *FOUR[1:]], np.float32, mask=[1, 0, 0, 0]),
        torch.complex(torch.zeros(4), -torch.tensor(FOUR)).conj().imag,
        torch._neg_view(-torch.tensor(FOUR)),
        torch.nn.Parameter(torch.tensor(FOUR)),
        [np.ma.array([9, *FOUR[1:]], mask=[1, 0, 0, 0])],
        [torch.tensor(FOUR, dtype=torch.bfloat16, requires_grad=True)],
    ],
    ids=lambda row: type(row).__name__,
)
def test_an_unusual_row_has_its_plain_meaning(row):
    assert greedy(row) == 1


def test_unusual_masks_and_ids():
    for mask in [b"\5\0\0\0", bytearray(b"\5\0\0\0"), (ctypes.c_uint32 * 1)(5)]:
        assert greedy(FOUR, mask) == 0
    assert greedy(FOUR, torch._neg_view(torch.tensor([-4], dtype=torch.int32))) == 2
    for mask in [b"\5", b"\xc8\0\0\xc8", np.ma.array([5], mask=[1])]:
        with pytest.raises(kbt.BadArgument, match="mask"):
            greedy(FOUR, mask)
    with pytest.raises(kbt.BadArgument, match="masked array"):
        kbt.Sampler().reset(np.ma.array([1, 2], mask=[0, 1]))


def test_a_tensor_without_memory_of_its_own_is_refused(tmp_path):
    from torch.distributed.tensor import DTensor, Replicate, init_device_mesh

    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        split = DTensor.from_local(
            torch.zeros(1, 2, 4), init_device_mesh("cpu", (1,)), [Replicate()]
        )
        with pytest.raises(kbt.BadArgument, match="full_tensor"):
            greedy(split[:, -1])
    finally:
        torch.distributed.destroy_process_group()
    row = torch.tensor(FOUR)
    for odd in [row.to("meta"), row.to_sparse(), torch._efficientzerotensor(4)]:
        with pytest.raises(kbt.BadArgument, match="logits"):
            greedy(odd)
    with pytest.raises(kbt.BadArgument, match="logits"):
        torch.vmap(greedy)(row[None])


@pytest.mark.parametrize("kind", ["torch", "executor"])
def test_no_interrupt_is_lost(kind):
    row, rows = torch.tensor(FOUR), np.zeros((8, 4), np.float32)
    samplers = [kbt.Sampler() for _ in rows]
    fired = []

    def interrupt(*_):
        fired.append(True)
        raise KeyboardInterrupt

    class Unlocked(ThreadPoolExecutor):
        """Spends its time where a real pool does, but has no lock for an interrupt to leave held."""

        def submit(self, *_):
            sum(i for i in range(500))

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(50):
            fired.clear()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                while not fired:
                    if kind == "torch":
                        samplers[0].peek(row)
                    else:
                        kbt.sample_batch(samplers, rows, executor=Unlocked())
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("call", ["head", "detect"])
def test_a_long_call_heeds_a_signal(call):
    weights, tokens = np.ones((60000, 512), np.float32), np.arange(50_000)
    calls = itertools.count(1)  # One step, since a handler can itself be interrupted.

    def interrupt(*_):
        if next(calls) == 5:  # Handlers that wait for the call to end run only once.
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            kbt.Head(weights) if call == "head" else kbt.watermark.detect(tokens, key="a key")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@pytest.mark.parametrize(
    "call",
    [
        "kbt.sample_batch(samplers, rows)",
        "samplers[0].probabilities(list(range(9)))",
        "kbt.softmax(rows[0])",
    ],
)
def test_a_daemon_thread_may_be_inside_kbt_at_exit(call):
    for _ in range(3):
        run(f"""
            import threading, time
            def serve():
                rows = np.zeros((4, 50000), np.float32)
                samplers = [kbt.Sampler(top_p=0.9) for _ in rows]
                while True:
                    {call}
            threading.Thread(target=serve, daemon=True).start()
            time.sleep(0.1)
        """)


def test_small_inputs_fit_in_little_memory_and_large_ones_raise():
    assert run("""
        import os, resource
        request = ('{"temperature": 0, "messages": [' + "[]," * 21_000_000 + "0]}").encode()
        wanted = request.replace(b"messages", b"sequence_bias")
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20, -1))
        print(kbt.Sampler.from_request(request, "vllm").sample([1.0], ids=[2**24 - 1]))
        for call in (
            lambda: kbt.Sampler.from_request(wanted, "vllm"),
            lambda: kbt.Sampler.from_request(wanted),
            lambda: kbt.Sampler().reset(np.broadcast_to(1, 2**28 + 1)),
            lambda: kbt.Sampler().reset(range(2**28 + 1)),
        ):
            try:
                call()
            except (MemoryError, kbt.BadArgument) as error:
                print(type(error).__name__)
    """) == ["16777215", "BadArgument", "MemoryError", "BadArgument", "BadArgument"]


@pytest.mark.parametrize("name", ["branch", "save", "load", "sample", "from_request"])
def test_a_long_call_lets_other_threads_run(name):
    prompt = np.arange(2**21, dtype=np.int32) % 5
    sampler = kbt.Sampler(dry_multiplier=1, repetition_penalty=1.1)
    sampler.reset(prompt)
    saved, row = sampler.save(), np.zeros(5, np.float32)
    request = b'{"messages": [' + b"1," * 10**6 + b"1]}"
    call = {
        "branch": lambda: sampler.branch(0),
        "save": sampler.save,
        "load": lambda: kbt.Sampler.load(saved),
        "sample": lambda: sampler.sample(row),
        "from_request": lambda: kbt.Sampler.from_request(request, "openai"),
    }[name]
    asked, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(asked.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the other thread runs only if the GIL is given up.
    try:
        other.start()
        asked.set()
        for _ in range(20):
            if not ran:
                call()
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_lazy_mask_gives_the_whole_masks_token_and_may_raise():
    row = np.random.default_rng(1).normal(0, 3, 1000).astype(np.float32)
    lazy, whole = kbt.Sampler(top_k=5, seed=1), kbt.Sampler(top_k=5, seed=1)
    even = np.full(32, 0x55555555, np.uint32)
    for _ in range(50):
        assert lazy.sample(row, allows=lambda ids: ids % 2 == 0) == whole.sample(row, even)
    with pytest.raises(ZeroDivisionError):
        lazy.sample(row, allows=lambda ids: 1 // 0)
    with pytest.raises(kbt.BadArgument):
        lazy.peek(row, allows=lambda ids: [True] * (len(ids) + 1))
    assert lazy.output == whole.output
