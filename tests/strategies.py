"""Hypothesis strategies for texts and training sets."""

from hypothesis import strategies as st

# Characters at the boundaries of the tokenizer's rules, drawn often so that they occur together.
EDGE_CASE_CHARACTERS = (
    "aAeEzZ09 \t\n\r\0_-'!?$<=@[`{éÉßẞİıſΣς我要退かｶﾞ々กำั่ຳ၏ကာमुझेक़्োেㄱ가각"
    "\u0301\u0323\u0338\u0345\u093c\u09be\u0f73\u1100\u1161\u11a8\u3099\u00a0\u00a8\u00ad"
    "\u200b\u200d\ufe0f\ufeff\u20e3😀🏽€™½ﬁＡ，ﷺ๑𠀀\ud800"
    "йơệـَأی٣\u0306\u031b\U0001fa77"
)
unicode_texts = st.text(st.sampled_from(EDGE_CASE_CHARACTERS) | st.characters(), max_size=30)
short_texts = st.lists(
    st.sampled_from(
        ["a", "b", "c", "refund", "Crash", "internationalisation", "é", "退款", "!", "..."]
    ),
    min_size=1,
    max_size=8,
).map(" ".join)
sample_lists = st.lists(st.tuples(short_texts, st.sampled_from("xyz")), max_size=12)
# The fixed samples supply the two classes that training requires.
training_sets = sample_lists.map(lambda samples: [("a", "x"), ("b c", "y"), *samples])
text_options = st.fixed_dictionaries({"ngrams": st.integers(1, 3), "binary": st.booleans()})
# Terms whose common prefixes cross the 8-byte and 12-byte boundaries of the string kernels.
common_prefix_terms = st.builds(
    lambda prefix_length, suffix: "a" * prefix_length + suffix,
    st.integers(0, 50),
    st.text("abé", min_size=1),
)
