import io
import json
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers

from recbole_xling import UserError
from recbole_xling.text import seq2seq
from recbole_xling.text.seq2seq import ModelTranslator, get_default_model
from recbole_xling.text.translation import FileTranslator, WordListTranslator
from recbole_xling.utils.cache import TextCache
from tests.raw import write_lines

T5 = "google-t5/t5-small"
SMALL = {
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
}


def load_translator(name, source, target):
    return ModelTranslator(str(name), source, target, torch.device("cpu"), TextCache(Path("cache")))


def write_pieces(special):
    """A SentencePiece model and its vocabulary."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the storm closes roads"]),
        model_writer=model,
        model_type="word",
        vocab_size=7,
        minloglevel=2,
    )
    Path("pieces.spm").write_bytes(model.getvalue())
    pieces = [*special, "▁the", "▁storm", "▁closes", "▁roads"]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    Path("vocab.json").write_text(json.dumps(vocabulary))
    return vocabulary


def write_opus_mt(tags=(), **languages):
    vocabulary = write_pieces(["</s>", "<unk>", "<pad>", *tags])
    tokenizer = transformers.MarianTokenizer("pieces.spm", "pieces.spm", "vocab.json", **languages)
    config = transformers.MarianConfig(
        vocab_size=len(vocabulary), pad_token_id=2, decoder_start_token_id=2, **SMALL
    )
    return save_translator(tokenizer, transformers.MarianMTModel(config))


def write_m2m100():
    write_pieces(["<s>", "<pad>", "</s>", "<unk>"])
    return add_m2m100_model(transformers.M2M100Tokenizer("vocab.json", "pieces.spm"))


def write_nllb():
    vocabulary = write_pieces(["<s>", "<pad>", "</s>", "<unk>"])
    return add_m2m100_model(transformers.NllbTokenizer(vocabulary, []))


def add_m2m100_model(tokenizer):
    config = transformers.M2M100Config(vocab_size=300, **SMALL)
    return save_translator(tokenizer, transformers.M2M100ForConditionalGeneration(config))


def save_translator(tokenizer, model):
    tokenizer.save_pretrained("translator")
    model.save_pretrained("translator")
    return "translator"


def record_calls(translator):
    """Records the token ids that go into and come out of the model."""
    calls, generate = [], translator.model.generate

    def recording(**arguments):
        calls.append((arguments["input_ids"], generate(**arguments)))
        return calls[-1][1]

    translator.model.generate = recording
    return calls


def get_first_tokens(translator):
    calls = record_calls(translator)
    translator.translate(["N1"], ["the storm"])
    [(inputs, outputs)] = calls
    return translator.tokenizer.convert_ids_to_tokens([int(inputs[0, 0]), int(outputs[0, 1])])


@pytest.mark.slow
def test_a_real_model_translates_english_to_german():
    titles = [
        "The house is small.",
        "The government has a new plan for the schools.",
        "Good morning.",
    ]
    translations = load_translator(T5, "en", "de").translate(["1", "2", "3"], titles)
    assert translations[0] == "Das Haus ist klein."
    assert "Regierung" in translations[1]
    assert translations[2] == "Guten Morgen."
    with pytest.raises(UserError, match="no task for en to no"):
        load_translator(T5, "en", "no")


@pytest.mark.parametrize(("language", "tag"), [("no", ">>nob<<"), ("da", ">>dan<<")])
def test_opus_mt_gets_the_target_tag_as_its_first_token(language, tag):
    directory = write_opus_mt([">>dan<<", ">>nno<<", ">>nob<<", ">>nor<<"])
    assert get_first_tokens(load_translator(directory, "en", language))[0] == tag
    with pytest.raises(UserError, match="no tag for the language 'de'"):
        load_translator(directory, "en", "de")


def test_opus_mt_with_one_target_gets_no_tag_and_must_point_the_right_way():
    directory = write_opus_mt(source_lang="gmq", target_lang="en")
    assert get_first_tokens(load_translator(directory, "no", "en"))[0] == "▁the"
    with pytest.raises(UserError, match="its target language is en, not no"):
        load_translator(directory, "en", "no")


@pytest.mark.parametrize(
    ("build", "tags"),
    [(write_m2m100, ["__da__", "__no__"]), (write_nllb, ["dan_Latn", "nob_Latn"])],
)
def test_many_to_many_models_get_both_tags(build, tags):
    assert get_first_tokens(load_translator(build(), "da", "no")) == tags


def test_default_models():
    assert get_default_model("en", "no") == get_default_model("en", "da")
    assert get_default_model("en", "no") == "Helsinki-NLP/opus-mt-tc-big-en-gmq"
    assert get_default_model("da", "en") == "Helsinki-NLP/opus-mt-tc-big-gmq-en"
    assert get_default_model("de", "fr") == "facebook/m2m100_418M"


def test_translation_is_batched_cached_by_language_and_resumable(monkeypatch):
    monkeypatch.setattr(seq2seq, "BATCH_TITLES", 2)
    directory, titles = (
        write_opus_mt([">>dan<<", ">>nob<<"]),
        ["the " * n for n in (1, 2, 3, 4, 5, 5)],
    )
    interrupted = load_translator(directory, "en", "no")
    finished, generate = record_calls(interrupted), interrupted.model.generate

    def fail_on_the_second_batch(**arguments):
        if finished:
            raise KeyboardInterrupt
        return generate(**arguments)

    interrupted.model.generate = fail_on_the_second_batch
    with pytest.raises(KeyboardInterrupt):
        interrupted.translate(titles, titles)

    for language, batches in (("no", [2, 1]), ("no", []), ("da", [2, 2, 1])):
        translator = load_translator(directory, "en", language)
        calls = record_calls(translator)
        assert len(translator.translate(titles, titles)) == 6
        assert [len(inputs) for inputs, _ in calls] == batches


def test_a_translator_that_cannot_load_is_an_error_naming_the_alternatives(config, command):
    Path("empty").mkdir()
    status, printed = command("convert", **config | {"translator": "empty"})
    assert status == 2
    assert all(
        part in printed for part in ("'empty' could not be", "file:PATH", "words:PATH", "none")
    )


def test_a_word_list_takes_the_first_pair_and_keeps_what_it_lacks():
    lines = ["the\tden", "the\tde", "storm uvejr", "nato\tnato", "roads\tveje"]
    translator = WordListTranslator(write_lines(Path("words.txt"), lines))
    title = 'The storm "closes" NATO roads, 2'
    assert translator.translate(["N1"], [title]) == ['Den uvejr "closes" NATO veje, 2']
    with pytest.raises(UserError, match="first column"):
        translator.translate(["N1"], ["Den uvejr"])
    with pytest.raises(UserError, match=r"words\.txt, line 2"):
        WordListTranslator(write_lines(Path("words.txt"), ["a b", "a;b"]))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("ready.tsv", ['\ufeffN1\t"Ja", sa han\r', "", "NA\tNei"]),
        ("ready.csv", ["id,title", 'N1,"""Ja"", sa', 'han"', ",", "NA,Nei"]),
    ],
)
def test_ready_translations_go_by_id(name, lines):
    translator = FileTranslator(write_lines(Path(name), lines))
    assert translator.translate(["NA", "N2", "N1"], ["a", "b", "c"]) == ["Nei", "", '"Ja", sa han']
    with pytest.raises(UserError, match="translates none of the articles"):
        translator.translate(["N9"], ["a"])


@pytest.mark.parametrize("second", ["N2;To", "N1\tAnnen"])
def test_a_bad_line_of_ready_translations_is_named(second):
    with pytest.raises(UserError, match=r"ready\.tsv, line 2"):
        FileTranslator(write_lines(Path("ready.tsv"), ["N1\tEn", second]))
