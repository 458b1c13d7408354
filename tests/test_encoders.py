import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from benchmarks.plain import encode_padded, pool_padded
from recbole_xling.models.components import shapes
from recbole_xling.models.components.layers import ByteDropout
from recbole_xling.models.components.nrms import NewsEncoder, UserEncoder
from recbole_xling.models.inputs import Dimensions


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.ModuleDict(
        {"news": build_news_encoder(40, dropout_prob=0), "user": UserEncoder(300, 200)}
    )


def build_news_encoder(token_count, dropout_prob):
    encoder = NewsEncoder(Dimensions(token_count, 300, 0, False), 20, 200, dropout_prob)
    nn.init.normal_(encoder.tokens.weight, std=0.5)
    return encoder


def sample_padded_rows(rows, width, values):
    """Random rows of every length, the empty one included."""
    lengths = torch.randperm(rows) % (width + 1)
    return torch.randint(1, values, (rows, width)) * (torch.arange(width) < lengths[:, None])


def compute_gradients(output, module):
    weights = torch.linspace(-1, 1, output.numel(), device=output.device).view_as(output)
    return torch.autograd.grad((output * weights.sin()).sum(), list(module.parameters()))


@pytest.mark.parametrize("packing", [{"cpu"}, set()])
@pytest.mark.parametrize("scale", [1, 30])  # The second's exponentials would overflow.
def test_news_vectors_and_gradients_equal_those_of_a_padded_encoder(
    network, packing, scale, monkeypatch
):
    monkeypatch.setattr(shapes, "PACKING_DEVICES", packing)
    encoder, titles = network.news.double(), sample_padded_rows(100, 30, 40)
    encoder.tokens.weight.data *= scale
    fast, plain = encoder(titles), encode_padded(encoder, titles)
    assert_close(fast, plain, rtol=1e-9, atol=1e-9)
    assert_close(
        compute_gradients(fast, encoder), compute_gradients(plain, encoder), rtol=1e-7, atol=1e-8
    )


def test_many_titles_get_the_same_vectors_without_gradients():
    torch.manual_seed(0)
    encoder = build_news_encoder(2000, dropout_prob=0.2).eval()
    titles = sample_padded_rows(100, 30, 2000)
    with torch.no_grad():
        assert_close(encoder(titles), encode_padded(encoder, titles))


def test_bfloat16_stays_close_to_the_padded_encoder(network):
    titles = sample_padded_rows(300, 30, 40)
    with torch.autocast("cpu", torch.bfloat16):
        fast = network.news(titles)
        ours = parameters_to_vector(compute_gradients(fast, network.news))
    plain = encode_padded(network.news, titles)
    expected = parameters_to_vector(compute_gradients(plain, network.news))
    assert (fast - plain).norm() < 0.01 * plain.norm()
    assert (ours - expected).norm() < 0.01 * expected.norm()


def test_user_vectors_and_gradients_equal_those_of_a_padded_encoder(network):
    encoder, histories = network.user.double(), sample_padded_rows(20, 7, 30)
    news = torch.randn(30, 300, dtype=torch.double)
    fast = encoder(news, histories)
    plain = pool_padded(encoder.pool, news[histories], histories != 0)
    assert_close(fast, plain)
    assert_close(compute_gradients(fast, encoder), compute_gradients(plain, encoder))


def test_titles_without_subwords_give_zeros(network):
    assert not network.news(torch.zeros(3, 30, dtype=torch.long)).any()


def test_dropout_drops_its_share_keeps_the_mean_and_rests_in_evaluation():
    torch.manual_seed(0)
    dropout, ones = ByteDropout(0.2), torch.ones(1001, 999)
    dropped = dropout(ones)
    for byte in range(8):
        assert (dropped.flatten()[byte::8] == 0).float().mean() == pytest.approx(0.2, abs=0.006)
    assert dropped.mean() == pytest.approx(1, abs=0.003)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(network):
    titles = sample_padded_rows(100, 30, 40)
    on_cpu = network.news(titles)
    expected = (on_cpu, *compute_gradients(on_cpu, network.news))
    on_gpu = network.cuda().news(titles.cuda())
    ours = (on_gpu, *compute_gradients(on_gpu, network.news))
    assert_close(ours, expected, rtol=1e-3, atol=1e-4, check_device=False)
