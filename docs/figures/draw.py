"""Draw the figures of the tour and the systems' pages, from the models and maskers themselves.

`make figures` draws them all, and `python docs/figures/draw.py masks heads` draws just those. A figure that
illustrates an example runs that page's code. Some figures download a published model or its vocabulary.
"""

import sys
from dataclasses import replace
from functools import cache
from itertools import product

import torch
from canvas import BLUE, GREEN, GREY, INK, ORANGE, PALE, Canvas, signed, tint, token_width
from examples import DOCS, examples, run

import zhima
from zhima import nn
from zhima.nn.backbone import sinusoids
from zhima.recipes import BERT, ERNIE, SPANBERT, Sentences
from zhima.workflows.inspect.attention import recorded

ENGLISH_BERT, CHINESE_BERT = "google-bert/bert-base-uncased", "google-bert/bert-base-chinese"


@cache
def variables_of(page):
    """Run a page's examples, and return the variables that they define."""
    variables = {}
    for code, _ in examples(DOCS / page):
        run(code, variables)
    return variables


@cache
def trained_attention():
    """The tokens of one sentence, and each layer's attention as MiniLM reads it."""
    model = zhima.load("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    (encoding,) = model.encode("the dog chased its tail")
    with torch.no_grad():
        return encoding.tokens, recorded(lambda: model.backbone(nn.Batch.of([encoding.ids])))


def reach():
    tour, canvas = variables_of("tour.md"), Canvas(800, 210)
    heights = [175, 120, 65]
    for y, name in zip(heights, ["input", "layer 1", "layer 2"], strict=True):
        canvas.text(62, y, name, "end")
    for panel, (name, layer) in enumerate(tour["layers"].items()):
        xs = [88 + 245 * panel + 25 * i for i in range(9)]
        canvas.title(xs[4], 28, name)
        reached = [[mark == "#" for mark in tour["reach"](layer, depth)] for depth in (2, 1, 0)]
        if name == "RNN":  # it reads the input below it, and the state to its left
            reached[2] = reached[0]
            steps = [((i, level - 1), (i, level)) for level, i in product((1, 2), range(9))]
            steps += [((i - 1, level), (i, level)) for level, i in product((1, 2), range(1, 9))]
        else:
            jacobian = torch.autograd.functional.jacobian(layer, torch.randn(9, tour["WIDTH"]))
            reads = jacobian.abs().sum((1, 3)).nonzero().tolist()
            steps = [((j, level - 1), (i, level)) for level, (i, j) in product((1, 2), reads)]
        for (j, below), (i, level) in steps:
            if reached[level][i]:
                ends = (xs[j], heights[below]), (xs[i], heights[level])
                canvas.line(*ends, colour=tint(BLUE, 0.6), width=1.2)
        for level, i in product(range(3), range(9)):
            canvas.dot(xs[i], heights[level], BLUE if reached[level][i] else tint(GREY, 0.4))
        canvas.dot(xs[4], heights[2], ORANGE, 9)
    return canvas


def qkv():
    tokens, layers = trained_attention()
    attention, head, asker, canvas = layers[3], 10, tokens.index("its"), Canvas(800, 365)
    q, keys, values = attention.q[head, asker], attention.k[head], attention.v[head]
    scores, weights = keys @ q / len(q) ** 0.5, attention.weights[head, asker]

    def vector(x, y, numbers, largest):
        for i, number in enumerate(numbers):
            canvas.rect(x + 6 * i, y - 9, 6, 18, signed(number / largest))

    canvas.title(176, 22, "q")
    canvas.text(70, 48, "its", "end", bold=True)
    vector(80, 48, q, q.abs().max())
    for x, name in [(176, "k"), (340, "q · k / √d"), (480, "softmax"), (686, "v")]:
        canvas.title(x, 88, name)
    for i, token in enumerate(tokens):
        y = 116 + 26 * i
        canvas.text(70, y, token, "end", bold=i == weights.argmax())
        vector(80, y, keys[i], keys.abs().max())
        canvas.arrow((282, y), (310, y))
        canvas.text(355, y, f"{scores[i]:.1f}", "end")
        canvas.arrow((370, y), (398, y))
        canvas.rect(410, y - 9, 200 * weights[i], 18, GREEN)
        canvas.text(578, y, f"{weights[i]:.2f}  ×", "end")
        vector(590, y, values[i], values.abs().max())
    canvas.arrow((686, 288), (686, 318))
    canvas.text(698, 302, "sum", "start")
    canvas.text(578, 334, "output for “its”", "end", bold=True)
    vector(590, 334, weights @ values, values.abs().max())
    return canvas


def heads():
    (tokens, layers), canvas = trained_attention(), Canvas(830, 250)
    for panel, head in enumerate((3, 5, 9, 11)):
        x = 62 + 202 * panel
        canvas.title(x + 66, 24, f"head {head}")
        canvas.grid(x, 98, layers[1].weights[head - 1], tokens, tokens, 19, angle=-90)
    return canvas


def positions():
    canvas, table = Canvas(780, 300), torch.stack(sinusoids(torch.arange(24), 32), -1).flatten(1)
    canvas.title(230, 24, "PE(position)")
    for position, i in product(range(24), range(32)):
        canvas.rect(70 + 10 * i, 46 + 9 * position, 10, 9, signed(table[position, i]))
    for position in (0, 6, 12, 18, 23):
        canvas.text(63, 50 + 9 * position, position, "end")
        canvas.text(470 + 12 * position, 260, position)
    canvas.text(24, 154, "position", angle=-90)
    canvas.text(70, 278, "fast", "start")
    canvas.text(230, 278, "32 dimensions")
    canvas.text(390, 278, "slow", "end")

    canvas.title(608, 24, "PE(12) · PE(position)")
    canvas.line((460, 46), (460, 246), (756, 246))
    for value in (8, 12, 16):
        canvas.text(452, 246 - 24 * (value - 8), value, "end")
    points = [(470 + 12 * i, 246 - 24 * (x - 8)) for i, x in enumerate((table @ table[12]).tolist())]
    canvas.line(*points, colour=BLUE)
    for point in points:
        canvas.dot(*point, BLUE, 3)
    canvas.text(608, 280, "position")
    return canvas


def transformer():
    config, canvas = nn.TransformerConfig(vocab_size=10), Canvas(720, 420)
    with torch.device("meta"):
        model = nn.Transformer(config)
    halves = [("encoder", model.encoder, 90, "我 爱 猫"), ("decoder", model.decoder, 430, "<start> I love")]
    for name, blocks, x, words in halves:
        parts = {
            "attention": ("self-attention" if name == "encoder" else "masked self-attention", BLUE),
            "cross": ("cross-attention", ORANGE),
            "feed_forward": ("feed-forward", GREEN),
        }
        children = [parts[child] for child, _ in blocks[0].named_children()]
        top = 294 - 56 * len(children)
        canvas.rect(x - 14, top, 228, 294 - top, PALE, GREY)
        canvas.text(
            x - 30 if name == "encoder" else x + 230,
            (top + 294) / 2,
            f"{name} × {len(blocks)}",
            bold=True,
            angle=-90,
        )
        canvas.text(x + 100, 398, words, size=15)
        canvas.arrow((x + 100, 384), (x + 100, 356))
        canvas.box(x, 322, 200, 32, "token vector + position")
        for i, (label, colour) in enumerate(children):
            y = 250 - 56 * i
            canvas.arrow((x + 100, y + (56 if i else 72)), (x + 100, y + 34))
            canvas.box(x, y, 200, 32, label, colour)
    canvas.arrow((190, 194), (190, 150), (360, 150), (360, 210), (428, 210))
    canvas.text(275, 137, "k, v")
    canvas.arrow((530, 138), (530, 102))
    canvas.box(430, 68, 200, 32, "softmax")
    canvas.arrow((530, 68), (530, 42))
    canvas.text(530, 26, "I love cats", size=15)
    return canvas


def reversing():
    tour, canvas = variables_of("tour.md"), Canvas(340, 240)
    source, written = tour["source"], tour["written"]
    with torch.no_grad():
        *_, cross = recorded(lambda: tour["model"].decode(nn.Batch.of([written[:4]]), source))
    canvas.title(190, 22, "source")
    canvas.text(60, 142, "target", size=15, bold=True, angle=-90)
    canvas.grid(110, 62, cross.weights.mean(0), written[1:5], source.ids.tolist(), 40, angle=0)
    return canvas


def elmo():
    page, canvas = variables_of("systems/elmo.md"), Canvas(800, 300)
    words, mix = page["first"].tokens, page["elmo"].mix.s.softmax(0).tolist()
    for layer, weight in enumerate(mix):
        y = 200 - 80 * layer
        canvas.text(72, y + 26, f"LSTM {layer}" if layer else "spelling", "end", bold=True)
        for i, word in enumerate(words):
            x = 90 + 130 * i
            if not layer:
                canvas.box(x, y + 12, 96, 28, "CNN")
                canvas.arrow((x + 48, 266), (x + 48, 242))
                canvas.text(x + 48, 278, word, size=15)
                continue
            for left, top, label, colour in [(x, y, "→", BLUE), (x + 52, y + 28, "←", ORANGE)]:
                canvas.box(left, top, 44, 24, label, colour)
                canvas.arrow((left + 22, top + 80 if layer > 1 else y + 92), (left + 22, top + 26))
            if i:
                canvas.line((x - 86, y + 12), (x, y + 12), colour=BLUE)
                canvas.line((x - 34, y + 40), (x + 52, y + 40), colour=ORANGE)
        canvas.line((590, y), (596, y), (596, y + 52), (590, y + 52))
        canvas.arrow((596, y + 26), (670, y + 26), (704, 146 + (y - 120) / 7))
        canvas.text(634, y + 14, f"× {weight:.2f}")
    canvas.box(706, 126, 76, 40, "ELMo", GREEN)
    return canvas


def gpt_bert():
    page, canvas = variables_of("systems/gpt.md"), Canvas(600, 280)
    for panel, (name, model) in enumerate(page["models"].items()):
        canvas.title(170 + 290 * panel, 24, name)
        canvas.grid(85 + 290 * panel, 94, page["sees"](model), page["words"], page["words"], 34)
    return canvas


def next_sentence():
    canvas, y = Canvas(800, 240), 48
    pairs = {
        ENGLISH_BERT: [
            "the man went to the store",
            "he bought a gallon of milk",
            "penguins are flightless birds",
        ],
        CHINESE_BERT: ["今天下了一整天的雨。", "出门记得带伞。", "企鹅是不会飞的鸟。"],
    }
    for x, name in [(170, "A"), (430, "B"), (700, "P(IsNext)")]:
        canvas.title(x, 26, name)
    for name, (first, *seconds) in pairs.items():
        model = zhima.load(name)
        for second in seconds:
            score = model.next_sentence([{"text": first, "text_pair": second}])[0].score
            for x in (16, 272, 536):
                canvas.box(x, y, 50, 30, "[CLS]" if x == 16 else "[SEP]")
            canvas.box(70, y, 198, 30, first, BLUE)
            canvas.box(326, y, 206, 30, second, ORANGE)
            canvas.arrow((594, y + 15), (622, y + 15))
            canvas.rect(630, y + 5, 110, 20, PALE)
            canvas.rect(630, y + 5, 110 * score, 20, GREEN)
            canvas.text(748, y + 15, f"{score:.2f}", "start")
            y += 40
        y += 16
    return canvas


def masks():
    """For each recipe, the first draw that shows its idea plainly."""
    canvas, y = Canvas(830, 270), 22
    texts = [
        (
            ENGLISH_BERT,
            "An owl brought Harry Potter a letter, and he soon left New York on a night train.",
            ["harry", "potter", "new", "york"],
        ),
        (CHINESE_BERT, "哈尔滨是黑龙江的省会，每年冬天都有很多游客来看冰灯。", list("哈尔滨黑龙江")),
    ]
    for tokenizer, text, names in texts:
        for label, recipe in {"BERT": BERT, "ERNIE": ERNIE, "SpanBERT": SPANBERT}.items():
            recipe = replace(recipe, examples=Sentences())
            for draw in zhima.preview([{"text": text}], recipe=recipe, tokenizer=tokenizer, count=500)[
                "examples"
            ]:
                tokens, targets = draw["tokens"], draw["targets"]
                in_names = sum(tokens[i] in names for i in targets)
                one_run = targets[-1] - targets[0] == len(targets) - 1
                plain = {
                    "BERT": in_names == 1 and not any(i + 1 in targets for i in targets),
                    "ERNIE": in_names == len(names) // 2 and len(targets) <= in_names + 1,
                    "SpanBERT": one_run and not in_names and targets[0] > 1 and targets[-1] < len(tokens) - 2,
                }
                if plain[label] and all(tokens[i].isalpha() for i in targets):
                    break
            else:
                raise RuntimeError(f"No draw of {label} shows its idea.")
            boundaries = (targets[0] - 1, targets[-1] + 1) if label == "SpanBERT" else ()
            canvas.text(86, y + 14, label, "end", bold=True)
            x = 96
            for i, token in list(enumerate(tokens))[1:-1]:
                fill = ORANGE if i in targets else BLUE if i in boundaries else PALE
                canvas.rect(x, y, token_width(token), 28, fill)
                canvas.text(x + token_width(token) / 2, y + 14, token, fill=INK if fill == PALE else "#fff")
                x += token_width(token) + 3
            y += 36
        y += 18
    return canvas


def albert():
    canvas = Canvas(800, 250)
    with torch.device("meta"):
        models = {"BERT": nn.Bert(nn.BertConfig(vocab_size=30_000))}
        for sharing in ("none", "attention", "feed_forward", "all"):
            config = nn.AlbertConfig(vocab_size=30_000, sharing=sharing)
            models[f"ALBERT, sharing={sharing}"] = nn.Albert(config)
    colours = {"embeddings": ORANGE, "attention": BLUE, "feed-forward": GREEN}
    for i, (part, colour) in enumerate(colours.items()):
        canvas.rect(220 + 130 * i, 18, 14, 14, colour)
        canvas.text(240 + 130 * i, 25, part, "start")
    for row, (name, model) in enumerate(models.items()):
        millions, x, y = dict.fromkeys(colours, 0), 220, 52 + 38 * row
        for key, parameter in model.named_parameters():
            part = (
                "attention" if ".attention." in key else "feed-forward" if "blocks." in key else "embeddings"
            )
            millions[part] += parameter.numel() / 1e6
        canvas.text(210, y + 14, name, "end")
        for part, colour in colours.items():
            canvas.rect(x, y, 4.6 * millions[part], 28, colour)
            x += 4.6 * millions[part]
        canvas.text(x + 8, y + 14, f"{sum(millions.values()):.1f}M", "start", bold=True)
    return canvas


def xlnet():
    page, canvas = variables_of("systems/xlnet.md"), Canvas(600, 290)
    words = [f"{i} {word}" for i, word in enumerate(page["words"], 1)]
    canvas.text(300, 268, "order:  " + " → ".join(words[i] for i in page["ranks"].argsort()), size=15)
    for panel, stream in enumerate(("content", "query")):
        x = 85 + 290 * panel
        canvas.title(x + 88, 24, f"{stream} stream")
        canvas.grid(x, 66, page["sees"](stream), words, words, 44, angle=0)
    return canvas


FIGURES = [
    reach,
    qkv,
    heads,
    positions,
    transformer,
    reversing,
    elmo,
    gpt_bert,
    next_sentence,
    masks,
    albert,
    xlnet,
]

if __name__ == "__main__":
    torch.set_num_threads(1)
    by_name = {figure.__name__.replace("_", "-"): figure for figure in FIGURES}
    for name in sys.argv[1:] or by_name:
        by_name[name]().save(name)
