"""Prints tokenizer_cases.json: small tokenizers, and what the tokenizers library does with them.

    python spec/models/tokenizer_cases.py >spec/models/tokenizer_cases.json
"""

import json
from collections import Counter

import tokenizers

TEXTS = [
    "the cat's hats, they're 1234... do not!",
    "  Crème İ ﬁ½ e\u0301 a\u0307\u0323 कि 한 東京 😀\u00ad\x00\ufffd  \t\n x\u180e_y\u00a0 ",
    "<s>a  <mask>  b <sep>  ing sing ing. THE END the end<s><s>>aaaaaaa",
    "ab\ngreen tea茶 山川、9876543 $<s>\n\n a\U0001f170b \u32ff a\u0c04\u08e2\u2e43b \u166d",
]
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
SPELLING = [chr(byte if byte in VISIBLE else 0x100 + HIDDEN.index(byte)) for byte in range(256)]


def train(count):
    """Merges learnt across the gaps between words, so that a wrong split changes the ids."""
    symbols, merges = [SPELLING[byte] for byte in "".join(TEXTS).encode()], []
    for _ in range(count):
        pair = Counter(zip(symbols, symbols[1:])).most_common(1)[0][0]
        merges.append(list(pair))
        joined = []
        for symbol in symbols:
            if joined and (joined[-1], symbol) == pair:
                joined[-1] += symbol
            else:
                joined.append(symbol)
        symbols = joined
    return merges


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def step(kind, **fields):
    return {"type": kind, **fields}


def bpe(tokens, merges, **fields):
    return step("BPE", vocab=numbered(tokens), merges=merges, **fields)


def wordpiece(tokens):
    fields = dict(unk_token="[UNK]", continuing_subword_prefix="##", max_input_chars_per_word=7)
    return step("WordPiece", vocab=numbered(tokens.split()), **fields)


MERGES = train(40)
MODELS = {
    "bytes": bpe(SPELLING + ["".join(pair) for pair in MERGES], MERGES),
    # The last byte of each word has an id of its own, which shows every split.
    "ends": bpe(SPELLING + [c + "$" for c in SPELLING], [], end_of_word_suffix="$"),
    "whole": bpe(SPELLING + ["th", "the", "Ġhats"], ["t h"], ignore_merges=True),
    "unknown": bpe("? t ##h ##e th c ##a".split(), ["t ##h"], unk_token="?", fuse_unk=True,
                   continuing_subword_prefix="##"),
    "pieces": wordpiece("[UNK] [PAD] [CLS] [SEP] the they cat hat ##s ' s re , . ! do not 1 12 ##3 "
                        "##34 creme Crème i a ##a e 東 京 x _ y < > end ##ing ing क"),
}


def byte_level(prefix=False, regex=True):
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def added(model, *tokens):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    ids = numbered([*MODELS[model]["vocab"], *(token[0] for token in tokens)])
    return [{"id": ids[text], "content": text, **flags, **dict.fromkeys(on, True)} for text, *on in tokens]


def bert(on=True, accents=None):
    flags = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], on)
    return step("BertNormalizer", strip_accents=accents, **flags)


def template(single, pair):
    def pieces(text):
        return [
            {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(kind)}}
            for name, kind in (piece.split(":") for piece in text.split())
        ]

    tokens = {name: {"id": name, "ids": [i], "tokens": [name]} for name, i in [("[CLS]", 2), ("[SEP]", 3)]}
    return step("TemplateProcessing", single=pieces(single), pair=pieces(pair), special_tokens=tokens)


def split(pattern, behavior, invert=False):
    return step("Split", pattern=pattern, behavior=behavior, invert=invert)


def definitions():
    """Yields a name, a model and the other parts of a file."""
    gpt2 = dict(pre_tokenizer=byte_level(), decoder=byte_level(), post_processor=byte_level())
    yield "byte-level BPE", "bytes", {**gpt2, "added_tokens": added("bytes", ("<s>", "special"))}
    yield "ByteLevel's words", "ends", dict(pre_tokenizer=byte_level())
    yield "add_prefix_space", "bytes", {**gpt2, "pre_tokenizer": byte_level(prefix=True)}
    yield "ignore_merges", "whole", gpt2
    yield "unknown characters in BPE", "unknown", dict(pre_tokenizer=step("WhitespaceSplit"))
    tokens = [("<s>", "special"), ("<s>>",), ("<mask>", "lstrip", "special"), ("<sep>", "rstrip"),
              ("ing", "single_word"), ("the end", "normalized")]
    yield "added tokens", "bytes", {
        **gpt2, "normalizer": step("Lowercase"), "added_tokens": added("bytes", *tokens)}

    tokens = [("<s>", "rstrip"), ("\n",), (" ", "lstrip", "rstrip")]
    yield "added tokens that are spaces", "bytes", {**gpt2, "added_tokens": added("bytes", *tokens)}

    ends = dict(cls=["[CLS]", 2], sep=["[SEP]", 3])
    usual = template("[CLS]:0 A:0 [SEP]:0", "[CLS]:0 A:0 [SEP]:0 B:1 [SEP]:1")
    for name, processor in {
        "WordPiece": usual,
        "BertProcessing": step("BertProcessing", **ends),
        "RobertaProcessing": step("RobertaProcessing", trim_offsets=True, add_prefix_space=False, **ends),
        "a Sequence of post-processors": step("Sequence", processors=[byte_level(), usual]),
    }.items():
        yield name, "pieces", dict(
            normalizer=bert(), pre_tokenizer=step("BertPreTokenizer"), post_processor=processor,
            decoder=step("WordPiece", prefix="##", cleanup=name == "WordPiece"))

    normalizers = {name: step(name) for name in "NFC NFD NFKC NFKD Lowercase StripAccents".split()}
    normalizers |= {
        "BertNormalizer": bert(),
        "BertNormalizer with only strip_accents": bert(False, True),
        "Strip": step("Strip", strip_left=True, strip_right=True),
        "a Sequence of Replace and Prepend": step("Sequence", normalizers=[
            step("Replace", pattern={"Regex": r"\s+"}, content=" "),
            step("Replace", pattern={"String": "."}, content="!?"), step("Prepend", prepend="é")]),
    }
    yield "a Replace of empty matches", "unknown", dict(
        normalizer=step("Replace", pattern={"Regex": r"\b|$"}, content="c"))
    for name, normalizer in normalizers.items():
        yield name, "bytes", {**gpt2, "normalizer": normalizer}

    splitters = {name: step(name) for name in ["Whitespace", "WhitespaceSplit", "BertPreTokenizer"]}
    splitters |= {
        "Punctuation": step("Punctuation", behavior="Contiguous"),
        "Digits": step("Digits", individual_digits=False),
        "individual Digits": step("Digits", individual_digits=True),
        "Split by a Regex": split({"Regex": r"(?i:'s)| ?\p{L}+|\p{N}{1,3}|\s+(?!\S)"}, "Isolated"),
        "an inverted Split": split({"Regex": r"\p{Ll}+"}, "Removed", True),
    }
    for pattern in [r"[\p{L}&&[^\p{Han}]]+", r"[a-c[x-z]]+", r"\p{N}{1,3}+", r"\p{Han}+", r"\h+",
                    r"[[:punct:]]", r"\G.", r"(?m)b.g", "a*"]:
        splitters["the pattern " + pattern] = split({"Regex": pattern}, "Isolated")
    for behavior in ["Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        splitters["Split, " + behavior] = split({"String": " "}, behavior)
    for name, splitter in splitters.items():
        steps = [splitter, byte_level(regex=False)]
        yield name, "ends", dict(pre_tokenizer=step("Sequence", pretokenizers=steps))


def whole_file(model, parts):
    return json.dumps({"version": "1.0", "added_tokens": [], **parts, "model": MODELS[model]})


def results(model, parts):
    tokenizer = tokenizers.Tokenizer.from_str(whole_file(model, parts))
    ids = [[int(i) for i in tokenizer.encode(text).ids] for text in TEXTS]
    found = {"ids": ids}
    if "normalizer" not in parts and model != "ends" or model == "pieces" or "added_tokens" in parts:
        pair = tokenizer.encode(TEXTS[0], "a hat")
        found["pair"] = [[int(i) for i in pair.ids], [int(i) for i in pair.type_ids]]
    if "pair" in found and "decoder" in parts:
        found["decoded"] = [tokenizer.decode(row) for row in ids]
    return found


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


if __name__ == "__main__":
    # The parts of a file are kept as text, which the spec puts together.
    cases = [
        compact({"name": name, "model": model, "parts": compact(parts)[1:-1], **results(model, parts)})
        for name, model, parts in definitions()
    ]
    models = [f"{compact(name)}:{compact(compact(model))}" for name, model in MODELS.items()]
    lines = ",\n".join
    print(f'{{"texts":{json.dumps(TEXTS)},\n"models":{{\n{lines(models)}}},\n"cases":[\n{lines(cases)}]}}')
