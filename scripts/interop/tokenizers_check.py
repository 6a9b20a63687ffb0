"""Checks that Tycho's token ids, type ids and decoded text equal the tokenizers library's.

    python scripts/interop/tokenizers_check.py [--tycho build/tycho] [MODEL]...

A model is a name on the hub or a folder. Tycho fetches its file, and both sides read that file.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import tokenizers

MODELS = ["openai-community/gpt2", "Xenova/all-MiniLM-L6-v2"]
LUA_HALF = Path(__file__).with_suffix(".lua")

TEXTS = [
    "",
    " ",
    "Hello, world! It's 3.14159; they've paid $1,000 (or so) and I'LL do not mind... don't 'em",
    "Crème brûlée, naïve façade, Ångström, Straße, İstanbul, ΟΔΥΣΣΕΥΣ, Việt Nam, ǅ ﬁ ½ Ⅻ ①",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301 q\u0307\u0323\u0345",
    "東京は日本の首都です。你好，世界！ カタカナ ｶﾞ 한국어 문장 \U00020000 豈",
    "Привет, мир! مرحبا بالعالم שָׁלוֹם नमस्ते दुनिया สวัสดี ١٢٣",
    "😀 👍🏽 👨\u200d👩\u200d👧 🇫🇷 ❤\ufe0f 1\ufe0f\u20e3🤖x",
    "  two  spaces   three\t\ttabs \n\n lines\r\n end  ",
    "a\u00a0b\u2003c\u3000d\u200be\u2028f\u0085g\u00adh\ufeffi\u180ej\x0bk\x0cl\x1cm",
    "nul\x00 bell\x07 del\x7f \ufffd \ue000",
    "<|endoftext|>a <|endoftext|> [CLS] [MASK]x [mask] [SEP][UNK] <|endoftext",
    "def f(x):\n    return x**2  # https://example.com/a_b?c=d&e=%20\n",
    "a" * 101 + " " + "b" * 100 + " " + "=" * 300 + " " * 50 + "ab" * 500,
]


def make_cases():
    """The texts, and pieces of them shuffled together: alone, in pairs, and truncated."""
    draw, everything = random.Random(0), "".join(TEXTS[:-1])

    def mixture():
        starts = [draw.randrange(len(everything)) for _ in range(draw.randint(1, 12))]
        return "".join(everything[start : start + draw.randint(1, 14)] for start in starts)

    cases = [{"text": text} for text in TEXTS]
    cases += [{"text": mixture()} for _ in range(3000)]
    cases += [{"text": mixture(), "pair": mixture()} for _ in range(200)]
    cases += [{"text": mixture(), "max_length": draw.randint(6, 40)} for _ in range(200)]
    cases += [
        {"text": mixture(), "pair": mixture(), "max_length": draw.randint(6, 60)}
        for _ in range(400)
    ]
    return cases


def expected(path, cases):
    """What the library gives, without the fixed padding and truncation that a file may ask for."""
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.no_padding()
    for case in cases:
        tokenizer.no_truncation()
        if "max_length" in case:
            tokenizer.enable_truncation(case["max_length"])
        encoding = tokenizer.encode(case["text"], case.get("pair"))
        ids = [int(i) for i in encoding.ids]
        yield [ids, [int(i) for i in encoding.type_ids], tokenizer.decode(ids).encode().hex()]


def check(tycho, model, cases):
    def lua(*arguments):
        return subprocess.check_output([tycho, LUA_HALF, model, *arguments], text=True).splitlines()

    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(cases, file)
        file.flush()
        ours = [json.loads(line) for line in lua(file.name)]
    results = zip(cases, ours, expected(lua()[0], cases), strict=True)
    wrong = [(case, got, wanted) for case, got, wanted in results if got != wanted]
    wrong.sort(key=lambda result: len(str(result[0])))
    for case, got, wanted in wrong[:3]:
        print(f"{case!a}\n  Tycho      {got}\n  tokenizers {wanted}")
    print(f"{model}: {len(cases) - len(wrong)} of {len(cases)} cases equal the tokenizers library's")
    return not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tycho", default="build/tycho", help="the command (%(default)s)")
    parser.add_argument("models", nargs="*", default=MODELS)
    arguments, cases = parser.parse_args(), make_cases()
    sys.exit(0 if all([check(arguments.tycho, model, cases) for model in arguments.models]) else 1)


if __name__ == "__main__":
    main()
