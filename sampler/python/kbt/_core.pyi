from collections.abc import Callable, Mapping, Sequence, Set
from typing import Annotated, Any, overload

import numpy
import numpy.typing
from numpy.typing import NDArray


VERSION: str = '0.4.0'

def simd_target() -> str:
    """The instruction set in use. All of them give the same tokens."""

def simd_targets() -> list[str]:
    """Those that this CPU can run, best first."""

def set_simd_target(name: str) -> None:
    """Switches the whole process to one of simd_targets()."""

def dialects() -> list[str]:
    """The names of the request formats that kbt reads."""

class Distribution:
    """The tokens that a step keeps, and the chance that it draws each."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def ids(self) -> NDArray[numpy.int32]: ...

    @property
    def probabilities(self) -> NDArray[numpy.float64]: ...

class Logprobs:
    """
    A drawn token with its logprobs, in nats, on the scale that was asked for.
    """

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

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
    def named(self) -> dict[int, float]:
        """By token id."""

    @property
    def kept(self) -> Distribution | None:
        """The tokens that it was drawn among, if they were asked for."""

class Cut:
    """What one stage did."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def stage(self) -> str:
        """As in the option `order`."""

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

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def logits(self) -> NDArray[numpy.float32]:
        """After masks and edits."""

    @property
    def temperature(self) -> float: ...

    @property
    def cuts(self) -> list[Cut]: ...

    @property
    def note(self) -> str:
        """Says how many finite logits counted as masks."""

    @property
    def entropy_before_cut(self) -> float:
        """Of all live tokens, in nats."""

    @property
    def entropy_after_cut(self) -> float:
        """Of what the draw is made from."""

    @property
    def choices_before_cut(self) -> float:
        """exp(entropy_before_cut)"""

    @property
    def choices_after_cut(self) -> float:
        """exp(entropy_after_cut)"""

    @property
    def first_kept_rank(self) -> int:
        """The cuts keep ranks from this one."""

class Checkpoint:
    """A place in a sampler's output."""

class Sampler:
    """
    One sequence being generated: Sampler(temperature=0.8, top_p=0.9, seed=1).

    The keywords are the options of docs/options.md. The same seed and history replay the same
    draw: for several samples of one prompt, use branch(). A call that raises
    changes nothing. A Sampler can be copied, pickled and shared between threads.
    """

    def __init__(self, *, prompt: numpy.typing.ArrayLike = (), temperature: float | None = 1, dynatemp_range: float | None = 0, dynatemp_exponent: float | None = 1, target_entropy: float | None = None, top_k: int | None = 0, top_k_keeps_ties: bool | None = False, top_p: float | None = 1, min_p: float | None = 0, top_n_sigma: float | None = 0, top_h: float | None = 0, typical_p: float | None = 1, epsilon_cutoff: float | None = 0, eta_cutoff: float | None = 0, xtc_probability: float | None = 0, xtc_threshold: float | None = 0.1, min_keep: int | None = 1, order: Sequence[str] | None = None, mirostat: int | None = 0, mirostat_tau: float | None = 5, mirostat_eta: float | None = 0.1, adaptive_target: float | None = None, adaptive_decay: float | None = 0.9, seed: int | None = None, sequence: int | None = 0, watermark_key: str | bytes | None = None, vocab_size: int | None = 0, mask_floor: float | None = None, allowed_token_ids: numpy.typing.ArrayLike | Set[int] | None = None, logit_bias: Mapping[Any, float] | Sequence[Sequence[float]] | None = None, sequence_bias: Sequence[Sequence[Any]] | None = None, banned_sequences: Sequence[Sequence[int]] | None = None, banned_sequences_see_prompt: bool | None = True, banned_first_token_ids: numpy.typing.ArrayLike | Set[int] | None = None, skips_absent_ids: bool | None = False, eos_token_ids: numpy.typing.ArrayLike | Set[int] | None = None, min_new_tokens: int | None = 0, min_length: int | None = 0, reasoning_budget: int | None = -1, reasoning_start: numpy.typing.ArrayLike | Set[int] | None = None, reasoning_end: numpy.typing.ArrayLike | Set[int] | None = None, reasoning_other_ends: Sequence[Sequence[int]] | None = None, reasoning_message: numpy.typing.ArrayLike | Set[int] | None = None, reasoning_opening: numpy.typing.ArrayLike | Set[int] | None = None, reasoning_fragments: Sequence[Sequence[int]] | None = None, break_loops: bool | None = False, loops_may_end_turn: bool | None = True, repetition_penalty: float | None = 1, repetition_window: int | None = -1, repetition_sees_prompt: bool | None = True, frequency_penalty: float | None = 0, frequency_window: int | None = -1, frequency_sees_prompt: bool | None = False, presence_penalty: float | None = 0, presence_window: int | None = -1, presence_sees_prompt: bool | None = False, no_repeat_ngram_size: int | None = 0, dry_multiplier: float | None = 0, dry_base: float | None = 1.75, dry_allowed_length: int | None = 2, dry_window: int | None = -1, dry_sees_prompt: bool | None = True, dry_sequence_breakers: Sequence[Sequence[int]] | None = None, dry_breaker_sets: Sequence[Sequence[Any]] | None = None, dry_before_penalties: bool | None = False, penalties_before_biases: bool | None = False) -> None:
        """
        Each keyword but `prompt` is an option, and None is its default.

        Args:
            prompt: The ids that the text starts from, as in reset.
            temperature: Divides the logits; 0 is greedy.
            dynatemp_range: Moves the temperature this far up or down, with the row's entropy; 0 is off.
            dynatemp_exponent: The power of the relative entropy that dynamic temperature follows.
            target_entropy: Picks the temperature that gives this entropy, in nats, or comes nearest.
            top_k: Keeps the k best tokens; 0 is off.
            top_k_keeps_ties: Top-k also keeps tokens that tie with the k-th.
            top_p: Keeps a token if the mass ranked before it is under this; 1 is off.
            min_p: Keeps tokens with p at least this times the best p; 0 is off.
            top_n_sigma: Keeps logits within this many standard deviations of the best; 0 is off.
            top_h: Keeps the best tokens that hold this share of the top 100's entropy; 0 is off.
            typical_p: Keeps this much mass, nearest the mean logit first; 1 is off.
            epsilon_cutoff: Keeps tokens with p at least this; 0 is off.
            eta_cutoff: Keeps p >= min(eta, sqrt(eta) * exp(-entropy)); 0 is off.
            xtc_probability: How often XTC drops all but the last token that reaches its threshold.
            xtc_threshold: The p that makes a token one of XTC's top choices.
            min_keep: Top-p, min-p, typical-p, epsilon, eta and XTC leave at least this many.
            order: The order of the stages; empty is the default order.
            mirostat: The version of mirostat, which holds surprise steady; 0 is off.
            mirostat_tau: Mirostat's target surprise, in bits.
            mirostat_eta: Mirostat's learning rate.
            adaptive_target: Turns on adaptive-p, which favours tokens near this p.
            adaptive_decay: How long adaptive-p remembers its draws.
            seed: Fixes the draws; without one, the system gives a seed.
            sequence: Picks one of the independent runs of a seed.
            watermark_key: A secret that marks the text, for kbt detect.
            vocab_size: Entries from here on are padding; 0 takes all.
            mask_floor: A logit at or under this is dead, as -inf is.
            allowed_token_ids: Bans every other token.
            logit_bias: Added to the logits of these ids; -inf bans.
            sequence_bias: Added to a sequence's last id when the history ends in the others.
            banned_sequences: Bans a sequence's last id when the history ends in the others.
            banned_sequences_see_prompt: A banned sequence may start in the prompt.
            banned_first_token_ids: Banned as the first token of the output.
            skips_absent_ids: A bias or ban on an id beyond the row is passed over, and is no error.
            eos_token_ids: They end a turn, and are banned until min_new_tokens and min_length are reached.
            min_new_tokens: The least length of the output.
            min_length: The least length of prompt and output together.
            reasoning_budget: Forces a reasoning block to end after this many tokens; -1 is unlimited.
            reasoning_start: The tokens that open a reasoning block.
            reasoning_end: The tokens that close it.
            reasoning_other_ends: More sequences that close it, and are never forced.
            reasoning_message: Forced before the end, once the budget is spent.
            reasoning_opening: The tokens that the turn began with, which are searched in place of the prompt.
            reasoning_fragments: An id and then its bytes, for each token that splits a character.
            break_loops: Gets the output out of a loop, and changes nothing before one.
            loops_may_end_turn: A loop that relapses is ended with one of eos_token_ids.
            repetition_penalty: Divides a seen token's logit if positive, else multiplies it; 1 is off.
            repetition_window: How many recent tokens it sees; -1 is all.
            repetition_sees_prompt: Repetition counts the prompt.
            frequency_penalty: Subtracted once for each time a token was seen.
            frequency_window: How many recent tokens it sees; -1 is all.
            frequency_sees_prompt: Frequency counts the prompt.
            presence_penalty: Subtracted once from each token that was seen.
            presence_window: How many recent tokens it sees; -1 is all.
            presence_sees_prompt: Presence counts the prompt.
            no_repeat_ngram_size: No run of this many tokens occurs twice; 0 is off.
            dry_multiplier: Subtracts multiplier * base^(length - allowed) from what prolongs a repeat; 0 is off.
            dry_base: How fast DRY grows with the length of the repeat.
            dry_allowed_length: The shortest repeat that DRY acts on.
            dry_window: How many recent tokens it sees; -1 is all.
            dry_sees_prompt: DRY looks for repeats in the prompt.
            dry_sequence_breakers: Token sequences that no repeat reaches across.
            dry_breaker_sets: More breakers: any id of a set's first list, then any sequence of its second.
            dry_before_penalties: DRY runs before repetition, frequency and presence.
            penalties_before_biases: SGLang's order: frequency, presence, repetition, and then biases and finite masks.
        """

    @staticmethod
    def from_request(request: object, dialect: str = 'kbt', vocabulary: object | None = None, *, defaults: object | None = None) -> Sampler:
        """
        From a dict or JSON in one of the dialects of kbt.dialects().

        A kbt.Vocabulary resolves any text in the request. `defaults`, in the same dialect,
        gives the keys that it lacks, and the host's key and limits.
        kbt.read_request also lists the keys that had no effect.
        """

    @property
    def options(self, /) -> dict[str, Any]:
        """
        Those that differ from their defaults, as keywords for Sampler. A watermark_key
        appears only as its fingerprint.
        """

    def update_options(self, request: object = None, dialect: str = 'kbt', vocabulary: object = None, *, temperature: float | None = ..., dynatemp_range: float | None = ..., dynatemp_exponent: float | None = ..., target_entropy: float | None = ..., top_k: int | None = ..., top_k_keeps_ties: bool | None = ..., top_p: float | None = ..., min_p: float | None = ..., top_n_sigma: float | None = ..., top_h: float | None = ..., typical_p: float | None = ..., epsilon_cutoff: float | None = ..., eta_cutoff: float | None = ..., xtc_probability: float | None = ..., xtc_threshold: float | None = ..., min_keep: int | None = ..., order: Sequence[str] | None = ..., mirostat: int | None = ..., mirostat_tau: float | None = ..., mirostat_eta: float | None = ..., adaptive_target: float | None = ..., adaptive_decay: float | None = ..., seed: int | None = ..., sequence: int | None = ..., vocab_size: int | None = ..., mask_floor: float | None = ..., allowed_token_ids: numpy.typing.ArrayLike | Set[int] | None = ..., logit_bias: Mapping[Any, float] | Sequence[Sequence[float]] | None = ..., sequence_bias: Sequence[Sequence[Any]] | None = ..., banned_sequences: Sequence[Sequence[int]] | None = ..., banned_sequences_see_prompt: bool | None = ..., banned_first_token_ids: numpy.typing.ArrayLike | Set[int] | None = ..., skips_absent_ids: bool | None = ..., eos_token_ids: numpy.typing.ArrayLike | Set[int] | None = ..., min_new_tokens: int | None = ..., min_length: int | None = ..., reasoning_budget: int | None = ..., reasoning_start: numpy.typing.ArrayLike | Set[int] | None = ..., reasoning_end: numpy.typing.ArrayLike | Set[int] | None = ..., reasoning_other_ends: Sequence[Sequence[int]] | None = ..., reasoning_message: numpy.typing.ArrayLike | Set[int] | None = ..., reasoning_opening: numpy.typing.ArrayLike | Set[int] | None = ..., reasoning_fragments: Sequence[Sequence[int]] | None = ..., break_loops: bool | None = ..., loops_may_end_turn: bool | None = ..., repetition_penalty: float | None = ..., repetition_window: int | None = ..., repetition_sees_prompt: bool | None = ..., frequency_penalty: float | None = ..., frequency_window: int | None = ..., frequency_sees_prompt: bool | None = ..., presence_penalty: float | None = ..., presence_window: int | None = ..., presence_sees_prompt: bool | None = ..., no_repeat_ngram_size: int | None = ..., dry_multiplier: float | None = ..., dry_base: float | None = ..., dry_allowed_length: int | None = ..., dry_window: int | None = ..., dry_sees_prompt: bool | None = ..., dry_sequence_breakers: Sequence[Sequence[int]] | None = ..., dry_breaker_sets: Sequence[Sequence[Any]] | None = ..., dry_before_penalties: bool | None = ..., penalties_before_biases: bool | None = ...) -> None:
        """
        Changes the options that a request or the keywords name, and keeps the others and the
        history. A keyword of None sets the default. The key and the host's limits stay.
        """

    def set_watermark_key(self, key: str | bytes | None) -> None:
        """
        The only call that changes the key, or with None clears it. A sampler that was loaded or
        unpickled needs its key again before it draws.
        """

    def __repr__(self) -> str: ...

    def save(self) -> str:
        """
        The whole state as JSON, which every later release loads. It lacks any watermark_key,
        so the loaded sampler then needs set_watermark_key.
        """

    @staticmethod
    def load(json: str) -> Sampler:
        """From what save gave, here or in C or C++."""

    def __copy__(self) -> Sampler: ...

    def __deepcopy__(self, arg: object, /) -> Sampler: ...

    def __getstate__(self) -> str: ...

    def __setstate__(self, arg: str, /) -> None: ...

    def sample(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None) -> int:
        """
        Draws the next token and records it. The arguments combine freely.

        Args:
            logits: One row: a NumPy array, a CPU tensor or a list.
            mask: A grammar's packed bitmask, or one from kbt.mask.
            ids: Makes the row a short list: the logits of these tokens.
            allows: A mask as a function, from an array of ids to a bool for each. It is asked
                only about tokens that could matter, and the token is that of the whole mask.
            stage: A function from the ids that are left, best first, and their logits, to new
                logits, where -inf drops a token. It runs after the truncations, or where the
                option `order` has "custom".
            processed: What `process` and then your own logits processors have made of the row.
        """

    def peek(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None) -> int:
        """Draws the next token without recording it."""

    def sample_with_logprobs(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw', kept: bool = False) -> Logprobs:
        """
        As sample, with the logprobs of the token, of the `top` best and of the ids `named`.

        `scale` is "raw" (the model's own), "tempered" (before any cut) or "final".
        `kept` adds what `probabilities` would give.
        """

    def peek_with_logprobs(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw', kept: bool = False) -> Logprobs:
        """As sample_with_logprobs, without recording the token."""

    def probabilities(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None, by_id: bool = False) -> Distribution:
        """
        The tokens that the next draw chooses among: best first, or by id, which needs no sort.
        """

    def follow(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None, processed: numpy.typing.ArrayLike | None = None, token: int, scale: str = 'raw') -> Scores:
        """
        One step of `score`, on this sampler, which records the token as if it had drawn it.
        """

    def process(self, logits: numpy.typing.ArrayLike) -> NDArray[numpy.float32]:
        """
        The row after the bans, biases and penalties, for logits processors that take a batch.

        Run those on it, and give their result to a draw as `processed`, beside the row itself.
        A token that a least length or an n-gram ban forbids is held back by 1e5, so that the rule
        can yield if the processors leave no other.
        """

    def explain(self, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None, processed: numpy.typing.ArrayLike | None = None) -> Explanation:
        """What the next draw does to the row, stage by stage."""

    def push(self, token: numpy.typing.ArrayLike) -> None:
        """Records a token as output, or each of a sequence of them."""

    def rewind(self, count: int) -> None:
        """
        Takes back the last `count` tokens of the output, for another try. With no seed, those
        steps get new noise, which no watermark marks. With a seed they replay.
        """

    def checkpoint(self) -> Checkpoint:
        """This place in the output, for `restore`."""

    def restore(self, checkpoint: Checkpoint) -> None:
        """
        Goes back to a checkpoint exactly, noise included, as speculation needs.
        """

    def reset(self, prompt: numpy.typing.ArrayLike = ()) -> None:
        """
        Starts again from this prompt, with a new seed if the options give none.
        """

    def set_prompt(self, prompt: numpy.typing.ArrayLike) -> None:
        """
        Starts again from this prompt with the same seed, so that it replays. See reset.
        """

    def append_prompt(self, tokens: numpy.typing.ArrayLike) -> None:
        """
        For a chat's next turn: the output and then these join the prompt, and a new output
        starts. The seed and adaptive state stay.
        """

    def branch(self, index: int) -> Sampler:
        """
        A copy whose draws are independent of this sampler's and of its other branches', at any
        depth: for several samples of one prompt, a retry or a tree search.
        """

    @property
    def seed(self) -> int:
        """The one in use, given or not."""

    @property
    def marks(self) -> bool:
        """Whether the watermark marks the next draw."""

    @property
    def is_looping(self) -> bool:
        """Whether the output is now in a loop. This needs no option."""

    @property
    def loops_broken(self) -> int:
        """How many loops break_loops has acted on in this output."""

    @property
    def ended_turn(self) -> bool:
        """Whether the last token is an end that break_loops brought about."""

    @property
    def prompt(self) -> list[int]: ...

    @property
    def output(self) -> list[int]: ...

    def verify(self, rows: numpy.typing.ArrayLike, draft: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None, *, stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None) -> list[int]:
        """
        Speculative decoding: samples row after row while the draft agrees.

        Takes k + 1 rows for k drafted tokens, and returns the 1 to k + 1 tokens emitted. They are
        those of sample(), whatever the drafter. `masks` has a bitmask, or None, for each row.
        """

    def verify_with_logprobs(self, rows: numpy.typing.ArrayLike, draft: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None, *, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw', stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None) -> list[Logprobs]:
        """As verify, with the logprobs of each token."""

    def score(self, logits: numpy.typing.ArrayLike, tokens: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None, *, scale: str = 'raw', stage: Callable[[NDArray[numpy.int32], NDArray[numpy.float64]], numpy.typing.ArrayLike] | None = None) -> Scores:
        """
        Follows the tokens through a copy of this sampler, which stays as it is.

        `logits` has the row that each token was drawn from. The logprobs are those that
        sample_with_logprobs gives on this `scale`. For several samplers, see kbt.score_batch.
        """

    def replay(self, logits: numpy.typing.ArrayLike, tokens: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None = None, *, margin: float = 0.1) -> ReplayReport:
        """
        Says whether this sampler's seed, options and prompt gave these tokens.

        The text follows any output that it has, so rewind the sampler that wrote the text.
        A mismatch may lose by up to `margin`, in logits. See docs/provenance.md.
        """

    def sample_from(self, head: Head, state: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, checks: bool = False) -> int:
        """
        As sample(head.logits(state)), but computes only the logits that could matter.

        `allows` is as in sample. `checks` also computes the whole row, draws from that,
        and counts what differs in head.counts.
        """

    def peek_from(self, head: Head, state: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None = None, checks: bool = False) -> int:
        """As sample_from, without recording the token."""

class CompiledVocabulary:
    """What a kbt.Vocabulary keeps for reuse."""

    def __init__(self, texts: list[bytes], ends: object, tokenize: object) -> None: ...

def read_request(request: object, dialect: str, vocabulary: object, defaults: object) -> tuple[dict[str, Any], list[str]]: ...

def resolve_text(options: object, vocabulary: object) -> str: ...

def token_texts(json: str) -> list[bytes]: ...

def samplers_for(rows: int, shared: dict[str, Any], each: dict[str, list[Any]]) -> list[Sampler]: ...

def option_forms() -> dict[str, str]: ...

class LogprobRequest:
    """Which logprobs a row of a batch wants, as in sample_with_logprobs."""

    def __init__(self, *, top: int = 0, named: numpy.typing.ArrayLike | None = None, scale: str = 'raw') -> None: ...

    @property
    def top(self) -> int: ...

    @property
    def named(self) -> list[int]: ...

    @property
    def scale(self) -> str: ...

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, int, numpy.typing.ArrayLike, str]: ...

    def __setstate__(self, arg: tuple[int, int, numpy.typing.ArrayLike, str], /) -> None: ...

def sample_batch(samplers: Sequence[Sampler], rows: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None, requests: list[Any], allows: list[Any], stages: list[Any], processed: numpy.typing.ArrayLike | None, kept: bool, executor: object | None) -> dict[str, Any]: ...

def sample_shards(samplers: Sequence[Sampler], rows: numpy.typing.ArrayLike, masks: numpy.typing.ArrayLike | None, offset: int, ranks: int, all_gather: Callable[[bytes], bytes]) -> dict[str, Any]: ...

def fail_shards(why: str, rows: int, ranks: int, all_gather: Callable[[bytes], bytes]) -> None: ...

class Scores:
    """What Sampler.score gives, with an entry for each token."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def logprobs(self) -> NDArray[numpy.float64]:
        """In nats; -inf for a token that the scale leaves out."""

    @property
    def entropies(self) -> NDArray[numpy.float64]:
        """Of the scale's distribution, in nats."""

    @property
    def drawn(self) -> NDArray[numpy.int32]:
        """What the seed would have drawn there."""

class ReplayReport:
    """Whether a text came from a seed and settings."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def verdict(self) -> str:
        """"consistent", "inconsistent" or "cannot tell"."""

    @property
    def reason(self) -> str: ...

    @property
    def steps(self) -> int: ...

    @property
    def matches(self) -> int: ...

    @property
    def expected_matches(self) -> float:
        """Under a wrong seed."""

    @property
    def p_value(self) -> float:
        """The chance that a wrong seed matches as often."""

    @property
    def largest_loss(self) -> float:
        """Of any mismatch, in logits."""

    @property
    def beyond_margin(self) -> int:
        """The mismatches that lost by more."""

class Detection:
    """How strongly a text shows a watermark."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def p_value(self) -> float:
        """
        At most the chance that a text written without the key looks this marked.
        """

    @property
    def contexts(self) -> int:
        """The distinct runs of four tokens that were scored."""

    @property
    def begin(self) -> int:
        """The passage that looks most marked is tokens[begin:end]."""

    @property
    def end(self) -> int: ...

    @property
    def is_marked(self) -> bool:
        """Whether p_value is under 0.001."""

    @property
    def is_too_short(self) -> bool:
        """
        Whether no mark was found, in a text so short that one would mostly be missed.
        """

def detect_watermark(tokens: numpy.typing.ArrayLike, key: str, leave_out: numpy.typing.ArrayLike) -> Detection: ...

class Head:
    """
    A model's output weights, from which Sampler.sample_from draws without most of the logits.

    `weights` has a row for each token. The Head copies them, so make another after an edit:
    an array is read-only meanwhile, and a tensor's edit is an error at the next draw. A logit is
    (row @ state + bias) * scale, under a soft cap if one is given. `threads` are OpenMP's; 0
    takes as many as torch does, or 1 without torch. Any samplers and threads may share a Head.
    See docs/head.md.
    """

    def __init__(self, weights: numpy.typing.ArrayLike, bias: numpy.typing.ArrayLike | None = None, *, scale: float = 1.0, soft_cap: float = 0.0, rounds_to_bfloat16: bool = False, margin: float = 6.5, threads: int = 0) -> None: ...

    def logits(self, state: numpy.typing.ArrayLike, ids: numpy.typing.ArrayLike | None = None) -> NDArray[numpy.float32]:
        """
        The whole row, which defines the token, or the logits of these ids alone.
        """

    def holds(self, weights: numpy.typing.ArrayLike) -> bool:
        """Whether these are, bit for bit, the weights that it copied."""

    @property
    def rows(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def screen_bytes(self) -> int: ...

    @property
    def counts(self) -> dict[str, int]:
        """Totals over its draws. sampler/head/head.h defines them."""

class GgmlHook:
    """For kbt.llama_cpp: a context's cb_eval, and its data."""

    def __init__(self, find: Callable[[str], int], say: Callable[[str], None], checks: bool) -> None: ...

    @property
    def function(self) -> int: ...

    @property
    def data(self) -> int: ...

    @property
    def counts(self) -> dict[str, int]: ...

def ggml_allow_skipping(is_allowed: bool) -> None:
    """Whether this thread's steps may leave deferred rows."""

def ggml_fill(row: Annotated[NDArray[numpy.float32], dict(shape=(None,), order='C', device='cpu')], threads: int) -> None:
    """Replaces a deferred row with its logits."""

def ggml_peek(sampler: Sampler, row: Annotated[NDArray[numpy.float32], dict(shape=(None,), order='C', device='cpu')], allows: Callable[[NDArray[numpy.int32]], numpy.typing.ArrayLike] | None, threads: int) -> int:
    """
    As peek, for a row that may be deferred, which is then left with only that token and no NaN.
    """

def softmax(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> NDArray[numpy.float64]:
    """exp(logit / T) / Z in float64, for a row or for each row of a matrix."""

def logsumexp(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> float:
    """ln Z for one row."""

def score_tokens(rows: numpy.typing.ArrayLike, tokens: numpy.typing.ArrayLike, temperature: float = 1.0) -> NDArray[numpy.float64]:
    """The logprob of tokens[i] under row i of a matrix."""

class Thermodynamics:
    """
    A row as a canonical ensemble, at one temperature. Energy is minus the logit.
    """

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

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
        """d ln(perplexity) / d ln T"""

def measure(logits: numpy.typing.ArrayLike, temperature: float = 1.0) -> Any:
    """
    A row's Thermodynamics at one temperature.

    Several rows give a list of them, which also has each field as an array.
    """

def sweep(logits: numpy.typing.ArrayLike, temperatures: numpy.typing.ArrayLike) -> list[Thermodynamics]:
    """One row at each of these temperatures."""

def melting_point(logits: numpy.typing.ArrayLike) -> Any:
    """
    Where heat capacity peaks, and the tail takes over. It takes rows as measure does.
    """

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

K_B: float = 1.380649e-23

def from_energies(energies: numpy.typing.ArrayLike, unit: str, kelvin: float) -> tuple[NDArray[numpy.float32], float]:
    """
    The logits and the temperature, k_B T, of energy levels in 'eV', 'J' or 'kJ/mol'.

    Both are in that unit, and energies count from the lowest. Pass them to softmax or measure.
    """

class StateCounts:
    """The states of a heat bath that each token leaves open."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def quanta(self) -> int: ...

    @property
    def log_states(self) -> list[float]: ...

    @property
    def probabilities(self) -> list[float]: ...

def count_states(logits: numpy.typing.ArrayLike, oscillators: int = 1000, temperature: float = 1.0, quantum: float = 0.01) -> StateCounts:
    """
    The distribution that counting a bath's states gives. It tends to the softmax as the bath grows.

    Each token's gap to the best is rounded to whole quanta.
    """

class Odds:
    """A value for each row. Rank by the log-odds, which never saturate."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def log_odds(self) -> NDArray[numpy.float64]: ...

    @property
    def probability(self) -> NDArray[numpy.float64]: ...

@overload
def sigmoid(log_odds: float) -> float:
    """The softmax of the logits (0, log_odds), at the second."""

@overload
def sigmoid(log_odds: numpy.typing.ArrayLike) -> Any:
    """Of each number in an array."""

def score_yes_no(logits: numpy.typing.ArrayLike, yes: numpy.typing.ArrayLike, no: numpy.typing.ArrayLike, temperature: float = 1.0) -> Odds:
    """
    One set of token ids against another, for a row or each row of a matrix.
    """

def refuse_probabilities(logits: numpy.typing.ArrayLike) -> None: ...

def is_positive_word(word: str, other: str) -> bool:
    """For kbt._classes: whether `word` names class 1."""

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
        """
        The odds of class 1 for each row of a matrix. A DataFrame's columns go by name, if the
        model has `features`.
        """

    def to_json(self) -> str:
        """The saved form, which `kbt predict` reads."""

    @staticmethod
    def from_json(json: str) -> LogisticModel: ...

    def __getstate__(self) -> str: ...

    def __setstate__(self, arg: str, /) -> None: ...

class LogisticFit:
    """A model, and how its fit went."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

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
    """
    Maximum likelihood on labels of two classes. `l2` is scikit-learn's 1 / C.
    """

class Quality:
    """How well probabilities agree with what happened."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def loss(self) -> float: ...

    @property
    def calibration_error(self) -> float: ...

class TemperatureCalibration:
    """The temperature of greatest likelihood."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def temperature(self) -> float: ...

    @staticmethod
    def from_json(json: str) -> TemperatureCalibration:
        """From what to_json or `kbt calibrate --save` gave."""

    @property
    def before(self) -> Quality: ...

    @property
    def after(self) -> Quality: ...

    @property
    def base_rate_loss(self) -> float:
        """The loss of guessing each label at its rate."""

    @property
    def classes(self) -> list[str]:
        """Their names, if the labels had any."""

    def to_json(self) -> str:
        """The saved form, which `kbt calibrate --load` reads."""

    @property
    def skipped(self) -> int:
        """The rows whose label was -100."""

    def apply(self, logits: numpy.typing.ArrayLike) -> NDArray[numpy.float64]:
        """The calibrated probabilities of a row or a matrix, in its shape."""

    def evaluate(self, logits: numpy.typing.ArrayLike, observed: numpy.typing.ArrayLike) -> TemperatureCalibration:
        """The same temperature, with the figures of held-out data."""

class PlattScaling:
    """Calibrated log-odds are slope * log_odds + bias."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def slope(self) -> float: ...

    @property
    def bias(self) -> float: ...

    @staticmethod
    def from_json(json: str) -> PlattScaling:
        """From what to_json or `kbt calibrate --save` gave."""

    @property
    def before(self) -> Quality: ...

    @property
    def after(self) -> Quality: ...

    @property
    def base_rate_loss(self) -> float:
        """The loss of guessing each label at its rate."""

    @property
    def classes(self) -> list[str]:
        """Their names, if the labels had any."""

    def to_json(self) -> str:
        """The saved form, which `kbt calibrate --load` reads."""

    @property
    def yes(self) -> list[int]:
        """The tokens that `kbt calibrate` was given, if any."""

    @property
    def no(self) -> list[int]: ...

    def apply(self, log_odds: numpy.typing.ArrayLike) -> Odds:
        """The calibrated odds of each score."""

    def evaluate(self, log_odds: numpy.typing.ArrayLike, labels: numpy.typing.ArrayLike) -> PlattScaling:
        """The same scaling, with the figures of held-out data."""

def calibrate_temperature(logits: numpy.typing.ArrayLike, observed: numpy.typing.ArrayLike) -> TemperatureCalibration:
    """The temperature that best fits the token observed after each row."""

def calibrate_log_odds(log_odds: numpy.typing.ArrayLike, labels: numpy.typing.ArrayLike) -> PlattScaling:
    """Platt scaling, on labels of two classes."""

class Proposal:
    """A drafted token."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def token(self) -> int: ...

    @property
    def chance(self) -> float:
        """That the target draws it, if it draws those before it."""

class DraftPlan:
    """What Drafter.plan advises."""

    def __repr__(self) -> str: ...

    def __getstate__(self) -> tuple[int, dict[str, Any]]: ...

    def __setstate__(self, arg: tuple[int, dict[str, Any]], /) -> None: ...

    @property
    def draft_on(self) -> bool:
        """Whether to propose another token."""

    @property
    def send(self) -> int:
        """How many of those proposed so far to verify."""

class Drafter:
    """One sequence's drafts for speculative decoding. It changes no token."""

    def __init__(self) -> None: ...

    def __copy__(self) -> Drafter: ...

    def __deepcopy__(self, arg: object, /) -> Drafter: ...

    @property
    def draft(self) -> list[int]:
        """The tokens proposed since the last `learn`."""

    def propose(self, target: Sampler, logits: numpy.typing.ArrayLike, mask: numpy.typing.ArrayLike | None = None, *, ids: numpy.typing.ArrayLike | None = None) -> Proposal:
        """
        Adds to the draft the token that `target` would draw from the draft model's row.

        With `ids`, the row is a short list. `target` is left as it was.
        """

    def plan(self, step: float, passes: numpy.typing.ArrayLike) -> DraftPlan:
        """
        Given the cost of a step of the draft model, and of the target's pass with 0, 1, 2...
        drafted tokens, in any one unit.
        """

    def learn(self, emitted: numpy.typing.ArrayLike) -> None:
        """
        Ends the draft, with the tokens that the target has drawn since it began.
        """

class StudyRecord:
    """For kbt.study, on one thread: the steps of its texts."""

    def __init__(self, settings: Sequence[str], prompts: Sequence[str], wants_page: bool) -> None: ...

    def add_step(self, setting: int, prompt: int, sampler: Sampler, logits: numpy.typing.ArrayLike, token: int, piece: str) -> None: ...

    def check_steps(self, steps: int) -> None: ...

    def report(self) -> str: ...

    def page(self, subject: str, advice: str, texts: Sequence[str]) -> str: ...

class LlamaGrammar:
    """For kbt.llama_cpp. It frees the llama_sampler."""

    def __init__(self, calls: Sequence[int], vocab: int, sampler: int) -> None: ...

    def allows(self, ids: Annotated[NDArray[numpy.int32], dict(order='C', writable=False)]) -> numpy.typing.ArrayLike: ...

    def accept(self, token: int) -> bool: ...

def cuda_device_type() -> str: ...

def cuda_workspace_bytes(rows: int, columns: int) -> int: ...

cuda_settings_bytes: int = 104

def cuda_pack(samplers: Sequence[Sampler], columns: int, scale: str | None) -> bytearray: ...

def cuda_sample(logits: int, rows: int, columns: int, dtype: int, stride: int, slots: int, settings: int, digests: int, slot_count: int, tokens: int, logprobs: int, outcomes: int, workspace: int, stream: int, masks: int, mask_count: int, mask_words: int, mask_rows: int) -> None: ...

def cuda_advance(tokens: int, rows: int, width: int, slots: int, digests: int, slot_count: int, stream: int) -> None: ...
