"""ELMo's task network, against torch.nn and through `zhima train`."""

import corpora
import pytest
import tiny
import torch

import zhima
from zhima.errors import SettingsError
from zhima.nn import Batch
from zhima.nn.task_network import TaskNetwork, TaskNetworkConfig, hashed_ngrams
from zhima.text.characters import spell


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_states_and_gradients_are_those_of_torchs_modules():
    torch.manual_seed(0)
    ours = TaskNetwork(TaskNetworkConfig(buckets=50, word_width=3, cell=6, projection=4), 2).eval()
    bag = torch.nn.EmbeddingBag.from_pretrained(ours.words.weight.detach(), freeze=False, mode="sum")
    lstm = torch.nn.LSTM(5, 6, proj_size=4, bidirectional=True)

    def reordered(gates):
        i, candidate, f, o = gates.chunk(4)
        return torch.cat([i, f, candidate, o])

    for own, way in zip(ours.lstms, ("l0", "l0_reverse"), strict=True):
        getattr(lstm, f"weight_ih_{way}").data = reordered(own.input.weight.data)
        getattr(lstm, f"weight_hh_{way}").data = reordered(own.recurrent.weight.data)
        getattr(lstm, f"bias_ih_{way}").data = reordered(own.input.bias.data)
        getattr(lstm, f"bias_hh_{way}").data = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(6)
        getattr(lstm, f"weight_hr_{way}").data = own.project.weight.data

    batch = Batch.of([spell(text.split(), 8) for text in ("a bank", "the bank was muddy", "芝麻")])
    elmo = torch.randn(7, 2)
    x = torch.cat([bag(*hashed_ngrams(batch.ids, 50)), elmo], -1)
    expected = torch.cat([x, torch.cat([lstm(text)[0] for text in x.split([2, 4, 1])])], -1)
    found = ours(batch.ids, elmo, batch.layout)
    torch.testing.assert_close(found, expected)
    (found.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(ours.words.weight.grad, bag.weight.grad)
    torch.testing.assert_close(reordered(ours.lstms[1].recurrent.weight.grad), lstm.weight_hh_l0_reverse.grad)


def test_words_share_the_buckets_of_their_trigrams_whatever_their_case():
    ngrams, starts = hashed_ngrams(torch.from_numpy(spell(["card", "CARD", "cards"], 16)), 1 << 20)
    card, upper, cards = (part.tolist() for part in ngrams.tensor_split(starts[1:]))
    assert card == upper and len(card) == 5 and len({*card} & {*cards}) == 3


def test_a_small_elmo_stays_frozen_under_a_task_network(corpus, tmp_path):
    base = zhima.pretrain(corpus, tmp_path / "base", **corpora.small("elmo", steps=0)).backbone

    def train(name, model="base", **how):
        return zhima.train(
            tiny.rows(40), tmp_path / name, model=tmp_path / model, steps=3, keep="last", **how
        )

    first = train("first")
    assert first.backbone.task_network and first.backbone.mix.s.any()
    assert first.backbone.lstms[0].input.weight.equal(base.lstms[0].input.weight)
    assert train("first", resume=True).embed(["a", "b c"]) == pytest.approx(
        first.embed(["a", "b c"]), abs=1e-5
    )
    assert train("again", "first", seed=1).backbone.norm.mean.equal(first.backbone.norm.mean)
    more = zhima.pretrain(corpus, tmp_path / "more", model=tmp_path / "first", recipe="elmo", steps=0)
    assert more.backbone.config == base.config

    plain = train("plain", task_network=False, tune_bilm=True).backbone
    assert not plain.task_network and not plain.lstms[0].input.weight.equal(base.lstms[0].input.weight)
    with pytest.raises(SettingsError, match="without a task network"):
        train("late", "plain", task_network=True)
