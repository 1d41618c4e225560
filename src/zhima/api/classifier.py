"""`zhima.Classifier`, a scikit-learn estimator. It imports torch only to fit or to predict."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from zhima.api.arguments import check_positive
from zhima.api.model import Model
from zhima.api.samples import classes_of, inputs_of, labels_of
from zhima.errors import DataError, ModelError, SettingsError, validated
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.task import Logits, check_numbers, softmax
from zhima.text.inputs import Input, portions
from zhima.workflows.train.main import check_labels
from zhima.workflows.train.settings import Settings

if TYPE_CHECKING:
    from zhima.workflows.in_memory import Predictor


class NotFitted(ModelError, NotFittedError):  # type: ignore[misc]
    """Raised on predicting before `fit`. It is both a zhima error and a scikit-learn one."""


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear head on a frozen encoder, chosen and calibrated by cross-validation as in `zhima.train`.

    `model` is a hub name or a folder; by default, several that suit the language are compared. `C` is the
    inverse of the head's penalty, and is also chosen by default. `class_weight="balanced"` gives every class
    the same weight. `use_names` lets the words of the labels guide the head. `random_state` seeds the folds.
    `text_column` and `pair_column` are for an `X` with several columns.

    Fitting sets `classes_`, and what was chosen: `view_` and `C_`.
    """

    _predictor: Predictor | None  # None after unpickling, when `_model` has a backbone of its own

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        *,
        C: float | None = None,
        class_weight: Literal["balanced"] | None = None,
        use_names: bool = True,
        truncate: int | None = None,
        text_column: str | int | Sequence[str | int] | None = None,
        pair_column: str | int | None = None,
        random_state: int | None = 0,
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.model, self.C, self.class_weight, self.use_names = model, C, class_weight, use_names
        self.truncate, self.text_column, self.pair_column = truncate, text_column, pair_column
        self.random_state, self.device, self.threads = random_state, device, threads

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from texts and their labels. A label of None or NaN marks an unlabelled row."""
        settings, inputs = self._settings(), self._inputs(X)
        labels = labels_of(y, len(inputs))
        classes = classes_of(labels, getattr(y, "dtype", None))
        names = {label: str(label) for label in classes.tolist()}
        data = _labelled(inputs, [names.get(label) for label in labels])
        check_labels(data)

        from zhima.nn.devices import choose_device
        from zhima.workflows.in_memory import fit

        device = choose_device(self.device, self.threads)
        self._predictor, outcome, _ = fit(data, settings, device, strength=self.C)
        encoder = self._predictor.encoder
        self._model = Model(encoder.backend, None, self.device, self.threads)
        # A head has its own order, and one that came trained has its own spellings and perhaps more labels.
        outputs = encoder.task.labels_of(replace(data, labels=list(names.values())))
        self._outputs = [encoder.head.index[name] for name in outputs]
        self.classes_, self.view_, self.C_ = classes, str(encoder.view), outcome.winner.strength
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest of `classes_` for each row."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probabilities, [rows, classes], in the order of `classes_`."""
        if not hasattr(self, "classes_"):
            raise NotFitted("This Classifier is not fitted yet. Call fit(texts, labels) first.")
        return softmax(check_numbers(self._logits(self._inputs(X)))[:, self._outputs])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        predicted = self.predict(X)
        labels = labels_of(y, len(predicted))
        rows = [row for row, label in enumerate(labels) if label is not None]
        if not rows:
            raise DataError("y has no labels to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        truth = [labels[row] for row in rows]
        return float(accuracy_score(truth, predicted[rows].tolist(), sample_weight=weights))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model's weights, but not the cached vectors of its texts."""
        return {**super().__getstate__(), "_predictor": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.dict = True
        return tags

    def _settings(self) -> Settings:
        """Check the parameters. scikit-learn wants that done in `fit`, and not when they are set."""
        check_positive(truncate=self.truncate, threads=self.threads)
        if not (self.model is None or (isinstance(self.model, str | PathLike) and self.model)):
            raise SettingsError(f"model is a hub name, a folder or None, not {self.model!r:.60}.")
        if not (self.C is None or (isinstance(self.C, Real) and 0 < self.C < math.inf)):
            raise SettingsError(f"C is a number above zero, or None to choose it; not {self.C!r:.60}.")
        if self.class_weight not in (None, "balanced"):
            raise SettingsError(f"class_weight is 'balanced' or None, not {self.class_weight!r:.60}.")
        seed = 0 if self.random_state is None else self.random_state
        if not (isinstance(seed, int | np.integer) and seed >= 0):
            raise SettingsError(f"random_state is a whole number from zero up, not {seed!r:.60}.")
        fields = {
            "model": self.model and fspath(self.model),
            "class_weights": bool(self.class_weight),
            "use_names": self.use_names,
            "truncate": self.truncate,
            "seed": int(seed),
        }
        return validated(Settings, fields)

    def _inputs(self, X: Any) -> list[Input]:
        return inputs_of(X, {"text_column": self.text_column, "pair_column": self.pair_column})

    def _logits(self, inputs: list[Input]) -> Logits:
        if self._predictor:
            return self._predictor.logits(inputs)
        backend = self._model._backend
        read = backend.head_task().read
        pieces = ([x.pieces[0] for x in read(part)] for part in portions(inputs))
        return np.concatenate([backend.logits([]), *map(backend.logits, pieces)])


def _labelled(inputs: list[Input], names: list[str | None]) -> Labelled[str]:
    """Wrap the rows unchanged. A file's reader would merge spellings, and take -1 for no label."""
    known = {row: name for row, name in enumerate(names) if name is not None}
    return Labelled(
        "y",
        [inputs[row] for row in known],
        list(known.values()),
        Columns(text=("text",), pair=None if inputs[0].pair is None else "text_pair"),
        "classify",
        unlabelled=[item for row, item in enumerate(inputs) if row not in known],
        places=[Origin("X", row + 1, None) for row in known],
        summary={"labels": dict(Counter(known.values()))},
    )
