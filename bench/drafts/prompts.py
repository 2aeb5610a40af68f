"""A chat, a story, code and sums."""

PROMPTS = [
    "How should I plan a week in Lisbon on a small budget?",
    "Tell a story about a ferry that is lost in fog.",
    "Write a Python class for a least-recently-used cache, with tests.",
    "A shop sells pens at $3 and pads at $7. Ann buys 12 items for $56. How many of each? Show every step.",
]
