"""Attention maps, the t-SNE and the training curves, from selectors that are really trained."""

import base64
import dataclasses
import io
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from threadpoolctl import threadpool_limits

from langview.models.selector.card import Architecture
from langview.models.selector.explaining import attention_maps
from langview.models.selector.inference import select_takes
from langview.models.selector.layers.network import Network
from langview.models.selector.sources import selector_in_use
from langview.reporting import attention
from langview.training.trainer import publish
from langview.training.worker import Worker
from langview.workspace import Workspace
from tests.support.here import without_ray
from tests.support.reports import page_of
from tests.support.selectors import TAKES, job_of, lamp_workspace
from tests.support.workspaces import paper_take

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def train_and_select(workspace, config, folder, **changes):
    """Do what `train` and `select` do, without Ray."""
    job, run = job_of(workspace, config, folder, **changes), workspace.run("main")
    job(Worker())
    publish(job, run.selector)
    with pytest.MonkeyPatch.context() as patch:
        without_ray(patch)
        select_takes(workspace, run, selector_in_use(run), workspace.pick())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lamps")
    workspace, config = lamp_workspace(folder, TAKES[1:3])
    train_and_select(workspace, config, folder)
    return workspace, config


@pytest.fixture
def work(trained, tmp_path):
    return Workspace.open(shutil.copytree(trained[0].root.uri, tmp_path / "work"))


def shades(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.rpartition(",")[2]))))


def network_of(head, grid):
    torch.manual_seed(0)
    return Network(Architecture(head=head, tokens=(1, grid, grid, 8), views=3, pose_outputs=0, dropout=0))


@pytest.mark.parametrize(("head", "grid"), [("attention", 4), ("paper", 14)])
def test_a_cell_of_a_map_is_what_the_views_lead_loses_as_the_cell_fades_to_the_mean(head, grid):
    network, present = network_of(head, grid).double().eval(), torch.tensor([[True, False, True]])
    tokens = torch.randn(2, 1, grid, grid, 8, dtype=torch.float64)
    features = network.shared(tokens).detach()

    def lead(fading):
        faded = features.clone()
        cells = faded[1, 0].flatten(1).T if head == "paper" else faded[1]
        cells[1 * grid + 3] += fading * (cells.mean(0) - cells[1 * grid + 3])
        logits = network.compare(network.view_head.embed(faded), present)[present]
        return (logits[1] - logits.mean()).item()

    maps = attention_maps(network, network.view_head.embed(features).detach(), present, {0: tokens[0], 2: tokens[1]})
    assert maps[2][1, 3].item() == pytest.approx((lead(0) - lead(1e-6)) / 1e-6, rel=1e-3)


def test_a_map_peaks_on_the_thing_that_the_selector_learnt_to_look_for():
    network, grid, rows, columns = network_of("attention", 4), 4, slice(0, 2), slice(2, 4)

    def clips(best):
        tokens = 0.1 * torch.randn(len(best), 3, 1, grid, grid, 8)
        tokens[torch.arange(len(best)), best, :, rows, columns, 0] += 3
        return tokens

    optimizer, present = torch.optim.Adam(network.parameters(), 1e-3), torch.ones(6, 3, dtype=torch.bool)
    for _ in range(25):
        best = torch.randint(3, (6,))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(clips(best).flatten(0, 1), present)[0], best).backward()
        optimizer.step()
    network.eval()
    _, middle, last = clips(torch.tensor([2]))[0]
    vectors = network.embed(torch.stack([middle, last])).detach()
    maps = attention_maps(network, vectors, torch.tensor([[False, True, True]]), {1: middle, 2: last})
    assert maps[2].shape == (grid, grid)
    assert maps[2][rows, columns].max() == maps[2].max() > 3 * maps[1].max()


@pytest.mark.parametrize(("fit", "lit"), [("squash", [False, False]), ("letterbox", [True, False])])
def test_a_map_lies_over_the_picture_as_the_encoder_saw_it(fit, lit):
    view = paper_take("a", ["x"]).views[0].model_copy(update={"width": 400, "height": 200})
    values = np.zeros((8, 8), np.float32)
    values[2, 0] = 1  # with bars above and below, the picture's top left corner
    painted = shades(attention.overlay(values, view, fit))
    assert painted.shape == (48, 96)
    assert [painted[4, 4] > 20, painted[4, 90] > 20] == lit
    assert (painted[15, 4] > 20) == (fit == "squash")


def test_the_tsne_keeps_clusters_apart_and_takes_points_that_are_all_alike():
    vectors = np.random.default_rng(0).normal(size=(20, 16)).astype(np.float32)
    vectors[:10] += 20
    places = attention.tsne(vectors, 0)
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert ((nearest < 10) == (np.arange(20) < 10)).all()
    assert not attention.tsne(np.ones((8, 4), np.float32), 0).any()


def test_every_view_has_a_map_and_a_point_and_the_curves_are_those_of_training(work, monkeypatch):
    page = page_of(work)
    views = sum(views * clips for _, views, clips, _, _ in TAKES[1:3])
    assert len(page.root.findall(".//img[@class='attention']")) == views
    links = [link.get("href") for link in page.root.findall(".//*[@class='scatter']/a")]
    assert len(links) == views
    assert set(links) == {"#" + clip.get("id") for clip in page.root.iter("article")}
    history = json.loads((work.run("main").selector / "history.json").read_bytes())
    assert page.texts(".//*[@id='training']//h3")[:3] == ["View loss", "Accuracy", "Pose loss"]
    line = page.root.find(".//*[@id='training']//polyline").get("points")
    heights = [float(point.split(",")[1]) for point in line.split()]
    assert np.corrcoef(heights, [row["train_view_loss"] for row in history])[0, 1] == pytest.approx(-1, abs=1e-4)
    monkeypatch.delattr("langview.models.selector.explaining.Explainer")  # a second report must not load the selector
    assert page_of(work).texts(".//*[@id='features']") == page.texts(".//*[@id='features']")


def test_selections_of_an_older_selector_get_no_maps(work):
    run = work.run("main")
    for stored in map(run.selections, work.take_names()):
        run.save_selections(dataclasses.replace(stored, probabilities=np.roll(stored.probabilities, 1, axis=1)))
    page = page_of(work)
    assert not page.root.findall(".//img[@class='attention']")
    assert "no longer give these selections" in page.texts(".//*[@id='features']")[0]


def test_damaged_weights_cost_the_report_only_its_maps(work):
    (work.run("main").selector / "weights.safetensors").write_bytes(b"")
    page = page_of(work)
    assert "these are not the weights" in page.texts(".//*[@id='features']")[0]
    assert len(page.texts(".//article")) == 6


def test_an_encoder_that_learnt_is_run_again_for_a_few_selected_views(work, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(attention, "ENCODER_RUNS", 2)
    changes = {"encoder.learn": True, "head": "paper", "epochs": 1, "min_epoch_steps": 1}
    train_and_select(work, trained[1], tmp_path, **changes)
    mapped = page_of(work, clips=3).root.findall(".//img[@class='attention']/../..")
    assert len(mapped) == 2
    assert all("chosen" in figure.get("class") for figure in mapped)


def test_a_run_that_learnt_from_the_labels_of_another_shows_those(work):
    shutil.copytree(work.run("main").folder.uri, work.run("other").folder.uri, ignore=shutil.ignore_patterns("labels"))
    page = page_of(work, name="other", attention=False)
    assert "Labelled 6" in page.texts(".//dl/div")
    assert page.texts(".//*[@id='labels']/p")[0].startswith("The labels are those of the run main")
