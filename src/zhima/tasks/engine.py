"""Running a task's network with torch."""

from collections.abc import Sequence

import numpy as np

from zhima.nn.cache import Cache
from zhima.nn.decoding import Decoder, beam_search, greedy, unroll
from zhima.nn.heads import Network
from zhima.nn.layout import Batch
from zhima.nn.transformer import Transformer
from zhima.tasks.batching import by_budget
from zhima.tasks.packing import piece_vectors, token_budget
from zhima.tasks.task import Logits, Piece
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids, Tokenizer
from zhima.text.windows import Windower


class TorchEngine:
    """Call it under `torch.inference_mode` or `no_grad`, with the network in `eval`."""

    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        self.network = network
        self.windower = Windower(tokenizer, network.backbone.window)
        self.reads_last = network.backbone.summary == "last"

    def logits(self, pieces: Sequence[Piece]) -> Logits:
        head = self.network.classifier
        assert head is not None
        return piece_vectors(self.network.backbone, pieces, head.info.pooling, head).cpu().numpy()

    def translate(self, sources: Sequence[Ids], beams: int, alpha: float) -> list[list[int]]:
        backbone, tokenizer = self.network.backbone, self.windower.tokenizer
        assert isinstance(backbone, Transformer) and isinstance(tokenizer, SubwordTokenizer)
        end, written = tokenizer.end or 0, [list[int]() for _ in sources]
        for run in by_budget([(len(ids) + 1) * beams for ids in sources], 2 * token_budget(backbone.device)):
            limits = [
                min(len(sources[i]) + 50, 3 * len(sources[i]) + 10) for i in run
            ]  # the paper has the first
            cache = Cache(16)
            backbone.remember(
                Batch.of([np.append(sources[i], end) for i in run], None, backbone.device), cache
            )
            decoder = Decoder(
                lambda batch, cache: backbone.logits(backbone.step(batch, cache)),
                Batch.of([[end]] * len(run), device=backbone.device),
                cache,
            )
            if beams > 1:
                for i, tokens in zip(run, beam_search(decoder, limits, end, beams, alpha), strict=True):
                    written[i] = tokens
            else:
                for i, token in unroll(decoder, limits, end, greedy):
                    written[run[i]].append(token)
        return written
