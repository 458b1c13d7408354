"""The contract tests, on the example models. Run them with `pytest examples`."""

from recbole_xling.testing.contract import ModelContract


class TestWordBag(ModelContract):
    model = "word_bag:WordBag"


class TestRegularisedBPR(ModelContract):
    model = "word_bag:RegularisedBPR"
    settings = {"user_penalty": 0.01}
