"""XLNet-base with random weights and its real vocabulary, classifying SST-2 dev, fp32."""

import shutil
from pathlib import Path

import transformers as hf

import zhima
from benchmarks.measuring import labelled, race
from benchmarks.peers import in_batches, our_scores, same_scores


def run(data: Path, scratch: Path) -> None:
    hf.set_seed(0)
    peer = hf.XLNetForSequenceClassification(
        hf.XLNetConfig(d_model=768, n_layer=12, n_head=12, d_inner=3072)
    ).eval()
    peer.save_pretrained(scratch)
    shutil.copyfile(data / "tok_xlnet/spiece.model", scratch / "spiece.model")
    model, tokenizer = zhima.load(scratch, device="cpu"), hf.XLNetTokenizer.from_pretrained(scratch)
    tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    texts, _ = labelled(data / "sst2_glue/dev.tsv")
    contenders = {
        "zhima": lambda: our_scores(model, texts),
        "batches of 32 in file order": lambda: in_batches(peer, tokenizer, texts, by_length=False),
        "length-sorted batches of 32": lambda: in_batches(peer, tokenizer, texts, by_length=True),
    }
    race(contenders, len(texts), "rows", same_scores)
