"""The whole words of texts, in Chinese too."""

import re
from collections.abc import Sequence
from typing import Any

import rjieba
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from zhima.text.phrases import FUNCTION_WORDS
from zhima.text.sentences import CHINESE

Sparse = Any  # a matrix of SciPy's

_CHARACTERS_READ = 2000  # of a text
# Python's \w leaves out accents that combine, and the vowel signs of Indic scripts and of Thai.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e])+")
_CHINESE_FUNCTION_WORDS = """
    我们 你们 他们 她们 自己 这个 那个 这些 那些 这样 那样 这么 那么 这种 这里 那里 一个 一下 一些 一直
    什么 怎么 怎样 怎么办 怎么样 为什么 为何 如何 哪里 哪些 哪个 多少 是否 是不是 有没有 能不能 请问
    可以 不能 没有 不是 就是 还是 只是 还有 已经 真的 非常 但是 可是 而且 因为 所以 如果 虽然 或者 然后
"""
_NO_KEYWORDS = FUNCTION_WORDS | {*_CHINESE_FUNCTION_WORDS.split()}


def words_of(text: str) -> list[str]:
    text = text[:_CHARACTERS_READ].lower()
    return _WORD.findall(" ".join(rjieba.cut(text)) if CHINESE.search(text) else text)


def could_be_keyword(word: str) -> bool:
    return len(word) > 1 and not word.isdecimal() and word not in _NO_KEYWORDS


def word_matrix(texts: Sequence[str]) -> tuple[Sparse, list[str]]:
    """Give a matrix [texts, words], which has 1 where a text has a word, and the words."""
    if not any(map(words_of, texts)):
        return sparse.csr_matrix((len(texts), 1), dtype="float32"), [""]
    vectorizer = CountVectorizer(analyzer=words_of, binary=True, dtype="float32")
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out().tolist()
