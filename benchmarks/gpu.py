"""`python -m benchmarks.gpu`: a training step and a prediction of a random BERT-base, beside transformers."""

import os
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
import transformers as hf
from torch.nn.utils.rnn import pad_sequence

from benchmarks.measuring import race, timed
from zhima.checkpoints.opening import open_checkpoint
from zhima.nn import Batch
from zhima.nn.devices import choose_device, fast_at_bf16
from zhima.nn.heads import pooled_states
from zhima.nn.kernels import prepack

DEVICE = choose_device(os.environ.get("ZHIMA_TEST_DEVICE", "cuda"))  # "cpu" tries the script itself
ROWS, STEPS = (128, 10) if DEVICE.type == "cuda" else (2, 1)


def when_finished(work: Callable[[], torch.Tensor]) -> tuple[float, np.ndarray]:
    """Fetching the result waits for the device."""
    return timed(lambda: [work() for _ in range(STEPS)][-1].float().cpu().numpy())


def main() -> None:
    hf.set_seed(0)
    config = hf.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0)  # so that outputs can agree
    theirs = hf.BertForSequenceClassification(config)
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        hf.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
        ours = open_checkpoint(folder).network.to(DEVICE)
    theirs.to(DEVICE)
    ids = [
        torch.randint(5, config.vocab_size, (n,)) for n in np.random.default_rng(0).integers(64, 129, ROWS)
    ]
    labels, mixed = torch.arange(ROWS, device=DEVICE) % 2, fast_at_bf16(DEVICE)

    def our_logits() -> torch.Tensor:
        return ours.classifier(pooled_states(ours.backbone, Batch.of(ids, device=DEVICE), "first"))

    def their_logits() -> torch.Tensor:
        padded = pad_sequence(ids, True).to(DEVICE)
        return theirs(padded, padded > 0).logits

    def step(logits: Callable[[], torch.Tensor], optimizer: torch.optim.Optimizer) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, mixed):
            loss = F.cross_entropy(logits(), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    def compare(
        title: str, own: Callable[[], torch.Tensor], other: Callable[[], torch.Tensor], atol: float
    ) -> None:
        contenders = {f"zhima, {title}": own, "transformers": other}
        for work in contenders.values():
            when_finished(work)
        agree = partial(np.testing.assert_allclose, atol=atol, rtol=0)
        race(contenders, ROWS * STEPS, "rows", agree, when_finished)

    print(
        torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else DEVICE,
        f"with torch {torch.__version__}",
    )
    adamw = partial(torch.optim.AdamW, lr=1e-6, fused=True)
    steps = (
        partial(step, f, adamw(x.train().parameters()))
        for f, x in ((our_logits, ours), (their_logits, theirs))
    )
    # Predicting comes first, while both have the same weights.
    with torch.inference_mode():
        prepack(ours.eval())
        theirs.eval()
        compare("predicting in fp32", our_logits, their_logits, 1e-3)
    prepack(ours, on=False)
    compare(f"a training step in {'bf16' if mixed else 'fp32'}", *steps, 0.05)
    if mixed:
        prepack(ours.eval(), precision="bf16")
        theirs.eval().bfloat16()
        with torch.inference_mode():
            compare("predicting in bf16", our_logits, their_logits, 0.1)


if __name__ == "__main__":
    main()
