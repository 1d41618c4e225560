"""The baseline that needs no pretraining: TF-IDF with a linear SVM."""

from collections.abc import Sequence

from zhima.text.inputs import Input
from zhima.text.sentences import CHINESE


def tfidf_labels(inputs: Sequence[Input], labels: Sequence[str], asked: Sequence[Input]) -> list[str]:
    """Fit on `inputs` and `labels`, and return the predicted labels of `asked`."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    texts, new = ([f"{x.text} {x.pair or ''}".strip() for x in part] for part in (inputs, asked))
    if 2 * sum(bool(CHINESE.search(text)) for text in texts) > len(texts):
        features = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    else:
        features = make_union(
            # Marks count as words, so that a file with no letters still has a vocabulary.
            TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
        )
    model = make_pipeline(features, LinearSVC(random_state=0)).fit(texts, labels)
    return list(map(str, model.predict(new)))
