"""What the labelling page asks for and sends, as plain data."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from zhima.console import only_new_warnings, warn, without_progress
from zhima.errors import DataError, ZhimaError
from zhima.readers.labels import label_key
from zhima.tasks.layouts.entities import Tagging
from zhima.text.alignment import word_offsets
from zhima.text.tags import Span
from zhima.workflows.label.advice import Doubt, LearnerState
from zhima.workflows.label.session import Session
from zhima.workflows.labelling.label_file import LabelledText, label_from_json, label_to_json, names_of
from zhima.workflows.labelling.sampling import AT_RANDOM

Json = dict[str, Any]

_MAX_GUESSES, _ROWS_PER_PAGE, _MAX_CURVE_POINTS = 9, 100, 60
_SECONDS_TO_STOP = 10


class Desk:
    """Answers the labelling page's requests from a session and its learner.

    `command` builds the `zhima train` command line from the labels that are in use.
    """

    def __init__(self, session: Session, command: Callable[[list[str]], str]) -> None:
        self.session, self.command, self.task = session, command, session.data.task
        self.advice = LearnerState()
        self._picked_by: dict[int, str] = {}  # how each text that has been shown was picked
        self._wants_groups = threading.Event()

    @contextmanager
    def learning(
        self, model: str | None, device: str | None, threads: int | None, seed: int
    ) -> Iterator[None]:
        """Run the learner in the background. If it fails, labelling goes on without guesses."""
        stopped = threading.Event()

        def learn() -> None:
            try:
                from zhima.workflows.label.learner import Learner  # torch loads while the page already works

                learner = Learner(self.session, self._publish, model, device, threads, seed)
                learner.run(self._wants_groups, stopped)
            except Exception as error:
                self.advice = replace(self.advice, problem=str(error) or repr(error), queue={})
                warn(f"The model has stopped, and labels are still saved. {error}")
                if not isinstance(error, ZhimaError):
                    raise

        thread = threading.Thread(target=learn, daemon=True)
        with only_new_warnings(set()), without_progress():
            thread.start()
            try:
                yield
            finally:
                stopped.set()
                self.session.changed.set()
                thread.join(_SECONDS_TO_STOP)

    def _publish(self, advice: LearnerState) -> None:
        self.advice = advice

    def state(self) -> Json:
        """Return the session's counts, the learner's progress and the learning curve."""
        session, advice = self.session, self.advice
        with session.lock:
            counts, version = session.counts(), session.version
            labelled = sum(row.label is not None for row in session.rows().values())
            labels = [
                {"name": x, "count": n, "description": session.offered.get(x, "")} for x, n in counts.items()
            ]
        curve = [advice.curve[count]._asdict() for count in sorted(advice.curve)]
        stride = len(curve) // _MAX_CURVE_POINTS + 1
        return {
            "task": self.task,
            "file": session.data.name,
            "out": session.store.path.name,
            "texts": len(session.items),
            "labelled": labelled,
            "skipped": len(session.skipped),
            "labels": labels,
            "read": advice.read,
            "to_read": advice.to_read,
            "version": version,
            "learned": advice.version,
            "curve": curve[::-stride][::-1],  # thinned from the end, to keep the newest point
            "command": self.command([name for name, count in counts.items() if count]),
            "problem": advice.problem,
        }

    def next_text(self) -> Json | None:
        """Return the next text to label, or None if none is left.

        Until the learner has picked some, the texts come in random order.
        """
        session, queue = self.session, self.advice.queue
        with session.lock:
            for numbers in (queue, range(len(session.items))):
                for number in numbers:
                    if number not in session.skipped and session.row(number).label is None:
                        self._picked_by[number] = queue.get(number, AT_RANDOM)
                        return self.text(number)
        return None

    def text(self, number: int) -> Json:
        """Return one text with its label and the model's guess."""
        with self.session.lock:
            row, known = self.session.row(number), self.session.counts()
        # The head may be from before a label was renamed.
        result, guess, scores = self.advice.result(number), None, []
        if result and self.task == "tag" and row.item == self.session.items[number]:
            spans = (Span(x.start, x.end, x.label) for x in result.entities if x.label in known)
            guess = label_to_json(Tagging(tuple(spans)), row.item.text)
        elif result and self.task != "tag":
            scores = [{"label": x, "score": p} for x, p in result.scores.items() if x in known]
            scores = scores[:_MAX_GUESSES]
            if self.task == "multilabel":
                guess = [name for name in result.labels if name in known]
            elif result.label in known:
                guess = result.label
        words = word_offsets(row.item).tolist() if self.task == "tag" else None
        return _text_to_json(number, row) | {"guess": guess, "scores": scores, "words": words}

    def answer(self, number: int, label: Any, was: Any) -> None:
        """Save a label from the page. `was` is the label that the page showed before."""
        text = self.session.row(number).item.text
        label, was = (label_from_json(self.task, x, text) for x in (label, was))
        self.session.answer(number, label, was, self._picked_by.get(number))
        self.session.skipped.discard(number)

    def skip(self, number: int | None, skipped: bool) -> None:
        """Set a text aside, or bring it back. With no number, bring them all back."""
        with self.session.lock:
            if number is None:
                self.session.skipped.clear()
            elif skipped:
                self.session.row(number)  # raises if there is no such text
                self.session.skipped.add(number)
            else:
                self.session.skipped.discard(number)

    def labelled(self, search: str, label: str | None, start: int) -> Json:
        """List the labelled texts: first the doubtful ones, and then the others from the newest."""
        wanted, doubts = search.strip().casefold(), self.advice.doubts

        def matches(row: LabelledText) -> bool:
            names = names_of(row.label)
            found = any(wanted in text.casefold() for text in (row.item.text, row.item.pair or "", *names))
            return row.label is not None and found and label in (None, *names)

        def doubt(number: int, row: LabelledText) -> Doubt | None:
            found = doubts.get(number)
            if found and self.task == "tag":  # an error of 1 is about one word that is wrong
                return found if found.error > 1 else None
            return found if found and found.guess not in (None, ", ".join(names_of(row.label))) else None

        rows = [(x, row, doubt(x, row)) for x, row in reversed(self.session.rows().items()) if matches(row)]
        rows.sort(key=lambda x: -x[2].error if x[2] else 0)
        listed = [
            _text_to_json(number, row) | {"doubtful": bool(against), "guess": against and against.guess}
            for number, row, against in rows[start : start + _ROWS_PER_PAGE]
        ]
        return {"total": len(rows), "rows": listed}

    def groups(self) -> list[Json] | None:
        """Ask the learner to cluster the texts, and return the groups. Returns None until they are ready."""
        self._wants_groups.set()
        self.session.changed.set()
        if (groups := self.advice.groups) is None:
            return None
        with self.session.lock:
            return [asdict(group) | {"name": self._name_of(numbers)} for group, numbers in groups]

    def _name_of(self, numbers: list[int]) -> str | None:
        """Return the commonest group name among these texts.

        They may have several, since an earlier session's groups may have been a little different.
        """
        rows = (self.session.row(number) for number in numbers)
        names = Counter(row.group_name for row in rows if row.label is None)
        return max(names, key=names.__getitem__, default=None)

    def name_group(self, group: int, name: str | None) -> None:
        numbers = next((own for x, own in self.advice.groups or () if x.group == group), None)
        if numbers is None:
            raise DataError(f"There is no group {group}.")
        self.session.name_group(numbers, name if name and label_key(name) else None)


def _text_to_json(number: int, row: LabelledText) -> Json:
    item = row.item
    return {"id": number, "text": item.text, "pair": item.pair, "label": label_to_json(row.label, item.text)}
