from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy
import numpy.typing
from numpy.typing import NDArray


VERSION: str = '0.1.0'

def simd_target() -> str:
    """The instruction set in use. All of them give the same tokens."""

def simd_targets() -> list[str]:
    """Those that this CPU can run, best first."""

def set_simd_target(name: str) -> None:
    """Switches the whole process to one of simd_targets()."""

def dialects() -> list[str]:
    """The names of the request formats that kbt reads."""

def edit_options() -> list[str]:
    """The options that change logits before any stage."""

class Logprobs:
    """
    A drawn token with its logprobs, in nats, on the scale that was asked for.
    """

    def __repr__(self) -> str: ...

    @property
    def token(self) -> int: ...

    @property
    def logprob(self) -> float: ...

    @property
    def rank(self) -> int:
        """Of the drawn token; the best has rank 1."""

    @property
    def top(self) -> dict[int, float]:
        """By token id, best first."""

    @property
    def named(self) -> dict[int, float]: ...

class Distribution:
    """The tokens that a step keeps, and the chance that it draws each."""

    def __repr__(self) -> str: ...

    @property
    def ids(self) -> Annotated[NDArray[numpy.int32], dict(shape=(None,))]: ...

    @property
    def probabilities(self) -> Annotated[NDArray[numpy.float64], dict(shape=(None,))]: ...

class Cut:
    """What one stage did."""

    def __repr__(self) -> str: ...

    @property
    def stage(self) -> str: ...

    @property
    def tokens_before(self) -> int: ...

    @property
    def tokens_after(self) -> int: ...

    @property
    def mass(self) -> float:
        """The share that it removed, of the distribution that it saw."""

class Explanation:
    """What a step does to a row."""

    def __repr__(self) -> str: ...

    @property
    def logits(self) -> Annotated[NDArray[numpy.float32], dict(shape=(None,))]:
        """After masks and edits."""

    @property
    def temperature(self) -> float: ...

    @property
    def cuts(self) -> list[Cut]: ...

class Sampler:
    """
    One sequence being generated: Sampler(temperature=0.8, top_p=0.9, seed=1).

    The keywords are the options of docs/options.md. The same seed and history replay the same
    draw: for several samples of one prompt, use fork() or `sequence`. A call that raises
    changes nothing. A Sampler can be copied, pickled and shared between threads.
    """

    def __init__(self, **options: object) -> None: ...

    @staticmethod
    def from_request(request: object, dialect: str = 'kbt', vocabulary: object | None = None) -> Sampler:
        """
        From a dict or JSON in one of the dialects of kbt.dialects().

        A kbt.Vocabulary resolves any text in the request.
        """

    @property
    def options(self, /) -> dict[str, Any]:
        """Those that differ from their defaults, as keywords for Sampler."""

    def update_options(self, **changes: object) -> None:
        """
        Changes these options, and keeps the others and the history. None is the default.
        """

    def __copy__(self) -> Sampler: ...

    def __deepcopy__(self, arg: object, /) -> Sampler: ...

    def __getstate__(self) -> str: ...

    def __setstate__(self, arg: str, /) -> None: ...

    def sample(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None) -> int:
        """
        Draws the next token and records it.

        `logits` is one row: a NumPy array, a CPU tensor or a list. `mask` is a grammar's packed
        bitmask. With `ids`, the row is a short list: the logits of those tokens.
        """

    def peek(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None) -> int:
        """Draws the next token without recording it."""

    def sample_with_logprobs(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw') -> Logprobs:
        """
        As sample, with the logprobs of the token, of the `top` best and of the ids `named`.

        `scale` is "raw" (the model's own), "tempered" (before any cut) or "final".
        """

    def peek_with_logprobs(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw') -> Logprobs:
        """As sample_with_logprobs, without recording the token."""

    def probabilities(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, by_id: bool = False) -> Distribution:
        """
        The tokens that the next draw chooses among: best first, or by id, which needs no sort.
        """

    def explain(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None) -> Explanation:
        """What the next draw does to the row, stage by stage."""

    def push(self, token: int) -> None:
        """Records a token as output."""

    def rewind(self, count: int) -> None:
        """Undoes the last `count` tokens of the output exactly."""

    def set_prompt(self, prompt: numpy.typing.ArrayLike) -> None:
        """Starts again from this prompt, with the same seed."""

    def reset(self) -> None:
        """
        Starts again with no prompt, and with a new seed if the options give none.
        """

    def fork(self, sequence: int) -> Sampler:
        """
        A copy whose draws are independent of those of every other sequence number.
        """

    @property
    def seed(self) -> int:
        """The one in use, given or not."""

    @property
    def prompt(self) -> list[int]: ...

    @property
    def output(self) -> list[int]: ...

    def verify(self, rows: numpy.typing.ArrayLike, draft: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None) -> list[int]:
        """
        Speculative decoding: samples row after row while the draft agrees.

        Takes k + 1 rows for k drafted tokens, and returns the 1 to k + 1 tokens emitted. They are
        those of sample(), whatever the drafter. `masks` has a bitmask, or None, for each row.
        """

    def verify_with_logprobs(self, rows: numpy.typing.ArrayLike, draft: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None, *, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw') -> list[Logprobs]:
        """As verify, with the logprobs of each token."""

class LogprobRequest:
    """Which logprobs a row of a batch wants, as in sample_with_logprobs."""

    def __init__(self, *, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw') -> None: ...

def sample_batch(samplers: Sequence[Sampler], rows: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None, requests: Sequence[LogprobRequest | None], executor: object | None) -> tuple[Annotated[NDArray[numpy.int32], dict(shape=(None,))], list[Any], list[Any]]: ...

def sample_shards(samplers: Sequence[Sampler], rows: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None, offset: int, ranks: int, all_gather: Callable[[bytes], bytes]) -> tuple[Annotated[NDArray[numpy.int32], dict(shape=(None,))], list[Any], list[Any]]: ...

def fail_shards(why: str, rows: int, ranks: int, all_gather: Callable[[bytes], bytes]) -> None: ...

def softmax(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> Annotated[NDArray[numpy.float64], dict(shape=(None,))]:
    """exp(logit / T) / Z for one row, in float64."""

def logsumexp(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> float:
    """ln Z for one row."""

def score_tokens(rows: numpy.typing.ArrayLike, tokens: numpy.typing.ArrayLike, temperature: float = 1.0) -> Annotated[NDArray[numpy.float64], dict(shape=(None,))]:
    """The logprob of tokens[i] under row i of a matrix."""

class Thermodynamics:
    """
    A row as a canonical ensemble, at one temperature. Energy is minus the logit.
    """

    def __repr__(self) -> str: ...

    @property
    def temperature(self) -> float: ...

    @property
    def log_z(self) -> float: ...

    @property
    def free_energy(self) -> float:
        """Minus a soft maximum of the logits."""

    @property
    def mean_energy(self) -> float:
        """Minus the expected logit."""

    @property
    def entropy(self) -> float:
        """In nats."""

    @property
    def perplexity(self) -> float:
        """The effective number of choices."""

    @property
    def heat_capacity(self) -> float:
        """How fast that number grows with T."""

def measure(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> Thermodynamics:
    """One row at one temperature."""

def sweep(logits: numpy.typing.ArrayLike, temperatures: numpy.typing.ArrayLike) -> list[Thermodynamics]:
    """One row at each of these temperatures."""

def melting_point(logits: numpy.typing.ArrayLike) -> Thermodynamics:
    """Where heat capacity peaks, and the tail takes over."""

def temperature_for_entropy(logits: numpy.typing.ArrayLike, entropy: float) -> float:
    """
    The temperature that gives a row, or the mean over a matrix, this entropy.
    """

def temperature_for_mean_energy(logits: numpy.typing.ArrayLike, mean_energy: float) -> float:
    """
    The temperature that gives a row, or the mean over a matrix, this mean energy.
    """

def common_temperature(a: numpy.typing.ArrayLike, temperature_a: float, b: numpy.typing.ArrayLike, temperature_b: float) -> float:
    """Where two rows settle when they can trade energy."""

class StateCounts:
    """The states of a heat bath that each token leaves open."""

    def __repr__(self) -> str: ...

    @property
    def quanta(self) -> int: ...

    @property
    def log_states(self) -> list[float]: ...

    @property
    def probabilities(self) -> list[float]: ...

def count_states(logits: numpy.typing.ArrayLike, oscillators: int = 1000, temperature: float = 1.0, quantum: float = 0.01) -> StateCounts:
    """
    The distribution that counting a bath's states gives. It tends to the softmax as the bath grows.
    """

class Odds:
    """A value for each row. Rank by the log-odds, which never saturate."""

    def __repr__(self) -> str: ...

    @property
    def log_odds(self) -> Annotated[NDArray[numpy.float64], dict(shape=(None,))]: ...

    @property
    def probability(self) -> Annotated[NDArray[numpy.float64], dict(shape=(None,))]: ...

def sigmoid(log_odds: float) -> float:
    """The softmax of the logits (0, log_odds), at the second."""

def score_yes_no(logits: numpy.typing.ArrayLike, yes: numpy.typing.ArrayLike, no: numpy.typing.ArrayLike, temperature: float = 1.0) -> Odds:
    """
    One set of token ids against another, for a row or each row of a matrix.
    """

class LogisticModel:
    """Two tokens whose logits are (0, w.x + b)."""

    def __init__(self, weights: Sequence[float], bias: float = 0.0) -> None: ...

    def __repr__(self) -> str: ...

    @property
    def weights(self) -> list[float]: ...

    @weights.setter
    def weights(self, arg: Sequence[float], /) -> None: ...

    @property
    def bias(self) -> float: ...

    @bias.setter
    def bias(self, arg: float, /) -> None: ...

    @property
    def features(self) -> list[str]:
        """Empty, or a name for each weight."""

    @features.setter
    def features(self, arg: Sequence[str], /) -> None: ...

    @property
    def classes(self) -> list[str]: ...

    @classes.setter
    def classes(self, arg: Sequence[str], /) -> None: ...

    def predict(self, features: numpy.typing.ArrayLike, temperature: float = 1.0) -> Odds:
        """The odds of class 1 for each row of a matrix."""

    def to_json(self) -> str:
        """The saved form, which `kbt predict` reads."""

    @staticmethod
    def from_json(json: str) -> LogisticModel: ...

    def __getstate__(self) -> str: ...

    def __setstate__(self, arg: str, /) -> None: ...

class LogisticFit:
    """A model, and how its fit went."""

    def __repr__(self) -> str: ...

    @property
    def model(self) -> LogisticModel: ...

    @property
    def converged(self) -> bool: ...

    @property
    def separated(self) -> bool:
        """A plane parts the classes, so no finite optimum exists without l2."""

    @property
    def iterations(self) -> int: ...

    @property
    def loss(self) -> float:
        """The mean negative log-likelihood, without the penalty."""

    @property
    def accuracy(self) -> float: ...

def fit_logistic(features: numpy.typing.ArrayLike, labels: numpy.typing.ArrayLike, l2: float = 0.0, max_iterations: int = 10000) -> LogisticFit:
    """Maximum likelihood on labels of 0 or 1. `l2` is scikit-learn's 1 / C."""

class Quality:
    """How well probabilities agree with what happened."""

    def __repr__(self) -> str: ...

    @property
    def loss(self) -> float: ...

    @property
    def calibration_error(self) -> float: ...

class TemperatureCalibration:
    """The temperature of greatest likelihood."""

    def __repr__(self) -> str: ...

    @property
    def temperature(self) -> float: ...

    @property
    def before(self) -> Quality: ...

    @property
    def after(self) -> Quality: ...

class PlattScaling:
    """Calibrated log-odds are slope * log_odds + bias."""

    def __repr__(self) -> str: ...

    @property
    def slope(self) -> float: ...

    @property
    def bias(self) -> float: ...

    @property
    def before(self) -> Quality: ...

    @property
    def after(self) -> Quality: ...

def calibrate_temperature(logits: numpy.typing.ArrayLike, observed: numpy.typing.ArrayLike) -> TemperatureCalibration:
    """The temperature that best fits the token observed after each row."""

def calibrate_log_odds(log_odds: numpy.typing.ArrayLike, labels: numpy.typing.ArrayLike) -> PlattScaling:
    """Platt scaling, on labels of 0 or 1."""

def cuda_device_type() -> str: ...

def cuda_workspace_bytes(rows: int, columns: int) -> int: ...

def cuda_prepare(samplers: Sequence[Sampler], columns: int, scale: str | None) -> bytearray: ...

def cuda_launch(logits: int, rows: int, columns: int, dtype: int, stride: int, plan: int, results: int, workspace: int, stream: int, masks: int, mask_words: int, chain: bool) -> None: ...

def cuda_rewinds(sampler: Sampler) -> int: ...

def cuda_record(sampler: Sampler, result: bytes) -> int: ...

cuda_settings_bytes: int = 144

def cuda_pack(samplers: Sequence[Sampler], columns: int, scale: str | None) -> bytearray: ...

def cuda_sample(logits: int, rows: int, columns: int, dtype: int, stride: int, slots: int, settings: int, digests: int, slot_count: int, tokens: int, logprobs: int, outcomes: int, workspace: int, stream: int, masks: int, mask_count: int, mask_words: int, mask_rows: int) -> None: ...

def cuda_advance(tokens: int, rows: int, width: int, slots: int, digests: int, slot_count: int, stream: int) -> None: ...
