import numpy as np
import pytest
import torch
from torch import nn

from nosmooth.architectures import CrossAttention, Problem, Task, Transformer
from nosmooth.architectures.attention import (
    Attention,
    CrossAttentionOperator,
    SelfAttentionOperator,
    log_quadrature_weights,
)
from nosmooth.data import Examples

WIDTH, DEPTH, HEADS = 16, 2, 4
LAYER = {"dim_feedforward": WIDTH, "dropout": 0, "activation": "gelu", "batch_first": True}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


def shaken(module):
    """Move every weight off its first value, so that equal norms cannot hide a swap."""
    for weight in module.double().parameters():
        weight += 0.2 * torch.randn_like(weight)
    return module


def as_torch(layer, kind):
    """Return torch's own layer with this one's weights."""
    twin = kind(WIDTH, HEADS, **LAYER).double()
    pairs = {"linear1": layer.network[0], "linear2": layer.network[2]}
    pairs |= {f"norm{i + 1}": norm for i, norm in enumerate(layer.norms)}
    state = {}
    for theirs, ours in [("self_attn", "self_attention"), ("multihead_attn", "cross_attention")]:
        if attention := getattr(layer, ours, None):
            pairs[f"{theirs}.out_proj"] = attention.merge
            for part in ("weight", "bias"):
                rows = getattr(attention.query, part), getattr(attention.key_value, part)
                state[f"{theirs}.in_proj_{part}"] = torch.cat(rows)
    for name, module in pairs.items():
        state |= module.state_dict(prefix=f"{name}.")
    twin.load_state_dict(state)
    return twin


def torch_encoding(encoder, u, times):
    u = encoder.lift(torch.cat([u, times[:, None].expand(len(u), -1, 1)], dim=2))
    for layer in encoder.layers:
        u = as_torch(layer, nn.TransformerEncoderLayer)(u)
    return u


def uniform(length):
    return torch.linspace(0, 1, length, dtype=torch.float64)


def warped(length):
    return torch.expm1(3 * uniform(length)) / np.expm1(3)


def signal(times):
    return torch.stack([torch.sin(7 * times), torch.cos(3 * times)], dim=1)[None]


@pytest.mark.parametrize("times", [None, uniform(33)])
def test_self_attention_matches_torch_on_a_uniform_grid(times):
    operator = shaken(SelfAttentionOperator(2, 3, WIDTH, DEPTH, HEADS))
    u = torch.randn(4, 33, 2, dtype=torch.float64)
    expected = operator.project(torch_encoding(operator.encoder, u, uniform(33)))
    torch.testing.assert_close(operator(u, times), expected)


@pytest.mark.parametrize("grids", [(), (uniform(33), uniform(20))])
def test_cross_attention_matches_torch_on_uniform_grids(grids):
    operator = shaken(CrossAttentionOperator(2, 3, WIDTH, DEPTH, HEADS, n_answers=20))
    u = torch.randn(4, 33, 2, dtype=torch.float64)
    v = operator.decoder.lift(uniform(20)[:, None].expand(4, -1, 1))
    decoder = as_torch(operator.decoder, nn.TransformerDecoderLayer)
    expected = operator.project(decoder(v, torch_encoding(operator.encoder, u, uniform(33))))
    torch.testing.assert_close(operator(u, *grids), expected)


def test_attention_is_the_integral_of_equations_33_and_34():
    attention = shaken(Attention(2, heads=1))
    fine = uniform(20_001)
    key, value = attention.key_value(signal(fine)[0]).chunk(2, dim=1)
    v = torch.randn(1, 20, 2, dtype=torch.float64)
    density = torch.exp(attention.query(v[0]) @ key.T / 2**0.5)
    density /= torch.trapezoid(density, fine)[:, None]
    expected = attention.merge(torch.trapezoid(density[:, :, None] * value, fine, dim=1))

    times = warped(4000)
    weights = log_quadrature_weights(times).float()  # of another type than the queries
    torch.testing.assert_close(attention(v, signal(times), weights)[0], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("cross", [False, True])
def test_operators_converge_on_a_non_uniform_grid(cross):
    sizes = 2, 3, WIDTH, DEPTH, HEADS
    operator = shaken(CrossAttentionOperator(*sizes, 2) if cross else SelfAttentionOperator(*sizes))

    def at_both_ends(times):
        return operator(signal(times), *[times] * (1 + cross))[0, [0, -1]]

    limit = at_both_ends(uniform(2049))
    errors = [(at_both_ends(warped(n)) - limit).abs().max() for n in (17, 65, 257)]
    assert errors[1] < errors[0] / 3
    assert errors[2] < errors[1] / 3


def problem_of(n_records, length, horizon=0, context=None):
    x = np.zeros((n_records, length, 1), np.float32)
    examples = Examples.from_arrays(x, x)
    task = Task("forecasting" if horizon else "smoothing", 1, 1, horizon)
    return Problem(task, examples, examples, context, max_context=length - horizon)


@pytest.mark.parametrize(
    ("length", "horizon", "context", "block"),
    [(251, 0, 251, 251), (401, 200, 201, 200), (409, 8, 401, 8), (110, 100, 10, 10)],
)
def test_a_trajectory_is_read_whole(length, horizon, context, block):
    window = Transformer().choose_window(problem_of(3, length, horizon))
    assert (window.context, window.block) == (context, block)


def test_a_long_record_is_cropped_and_a_huge_context_refused():
    assert Transformer().choose_window(problem_of(1, 10**6)).context == 256
    with pytest.raises(ValueError, match=r"at most 8192 samples.*context=1000000"):
        CrossAttention().fit(problem_of(1, 10**6, context=10**6))


@pytest.mark.parametrize(("kind", "width"), [(Transformer, 128), (CrossAttention, 1024)])
def test_the_paper_size_is_one_setting(kind, width):
    architecture, problem = kind(size="paper"), problem_of(1, 20, horizon=4)
    architecture.task_, architecture.window_ = problem.task, architecture.choose_window(problem)
    with torch.device("meta"):
        layers = architecture.build_module().encoder.layers
    assert (len(layers), layers[0].self_attention.heads) == (6, 8)
    assert layers[0].network[0].weight.shape == (width, width)
    assert architecture.choose_recipe(problem).batch_size == 64
    assert 1e-4 <= architecture.choose_recipe(problem).learning_rate <= 1e-3


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"size": "big"}, "'paper'"), ({"width": 30}, "multiple of heads"), ({"depth": 0}, "depth")],
)
def test_bad_sizes_are_refused(setting, message):
    with pytest.raises(ValueError, match=message):
        Transformer(**setting).fit(problem_of(1, 20))
