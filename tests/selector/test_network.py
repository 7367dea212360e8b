import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from langview.models.selector.card import Architecture
from langview.models.selector.layers.network import Network


def network_of(head, tokens, views=None):
    torch.manual_seed(0)
    network = Network(Architecture(head=head, tokens=tokens, views=views, pose_outputs=50, dropout=0.1))
    for parameter in network.parameters():  # some start at 0, which would hide the attention across views
        torch.nn.init.normal_(parameter, std=0.1)
    return network.eval()


DEFAULT = network_of("attention", (1, 2, 2, 8))


def tokens_of(*shape):
    return torch.randn(*shape, 1, 2, 2, 8, generator=torch.Generator().manual_seed(sum(shape)))


@given(st.data(), st.integers(1, 7))
def test_permuting_the_views_permutes_the_scores(data, views):
    order = list(data.draw(st.permutations(range(views))))
    present = torch.tensor([data.draw(st.lists(st.booleans(), min_size=views, max_size=views).filter(any))])
    tokens = tokens_of(1, views)
    logits, poses = DEFAULT(tokens[present], present)
    moved, moved_poses = DEFAULT(tokens[:, order][present[:, order]], present[:, order])
    torch.testing.assert_close(moved, logits[:, order])
    torch.testing.assert_close(moved_poses, poses[:, order][:, :, order])


def test_a_score_depends_on_the_other_views_of_its_clip_but_not_on_the_rest_of_the_batch():
    tokens = tokens_of(7)
    alone, _ = DEFAULT(tokens[:2], torch.ones(1, 2, dtype=torch.bool))
    together, _ = DEFAULT(tokens, torch.tensor([[True, True, False, False, False], [True] * 5, [False] * 5]))
    torch.testing.assert_close(together[0, :2], alone[0])
    assert together.isfinite().all()
    with_a_third, _ = DEFAULT(tokens[:3], torch.ones(1, 3, dtype=torch.bool))
    assert not torch.allclose(with_a_third[0, :2], alone[0], atol=1e-4)


def test_the_papers_heads_have_the_widths_that_it_states():
    network = network_of("paper", (8, 14, 14, 768), views=5)
    shapes = [tuple(value.shape) for name, value in network.named_parameters() if value.ndim > 1]
    assert shapes[:3] == [(192, 768, 1, 1), (96, 192, 4, 4), (24, 96, 4, 4)]
    assert shapes.count((768, 768)) == 2
    assert shapes[-4:] == [(128, 768), (5, 128), (48, 384, 4, 4), (50, 2352)]
    logits, poses = network(torch.randn(2, 8, 14, 14, 768), torch.ones(1, 2, dtype=torch.bool))
    assert logits.shape == (1, 2) and poses.shape == (1, 2, 2, 50)


@pytest.mark.parametrize("head", ["attention", "paper"])
def test_the_pose_loss_reaches_the_layer_that_the_view_head_reads(head):
    network = network_of(head, (1, 2, 2, 8), views=2)
    network(tokens_of(2), torch.ones(1, 2, dtype=torch.bool))[1].square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.shared.parameters())
