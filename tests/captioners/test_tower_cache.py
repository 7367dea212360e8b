import pytest


@pytest.fixture
def tower_of(tmp_path, monkeypatch):
    """Make a one-layer SmolVLM's tower, cached, with a list that grows by the frames that it really encodes."""
    import torch
    import transformers

    from langview.models.captioners.transformers_model import cache_vision_tower

    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path))

    def make(max_bytes, seed=0):
        torch.manual_seed(seed)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.SmolVLMConfig(
            vision_config=sizes | {"image_size": 32, "patch_size": 8},
            text_config=sizes | {"model_type": "llama", "vocab_size": 8},
            pad_token_id=0,
        )
        model, encoded = transformers.AutoModelForImageTextToText.from_config(config).eval(), []
        tower = model.model.vision_model
        tower.encoder.register_forward_hook(lambda module, inputs, output: encoded.extend(output[0]))
        cache_vision_tower(model, max_bytes)

        def encode(*levels):
            pixels = torch.stack([torch.full((3, 32, 32), level) for level in levels])
            mask = torch.ones(len(levels), 4, 4, dtype=torch.bool)
            return tower(pixel_values=pixels, patch_attention_mask=mask).last_hidden_state.detach().numpy()

        return encode, encoded

    return make


def test_a_frame_is_encoded_once_for_all_models_with_the_same_tower(tower_of):
    (plain, _), (first, by_first), (second, by_second) = tower_of(0), tower_of(1 << 20), tower_of(1 << 20)
    assert first(0.1, 0.9, 0.1) == pytest.approx(plain(0.1, 0.9, 0.1), abs=1e-5)
    assert second(0.9, 0.5) == pytest.approx(plain(0.9, 0.5), abs=1e-5)
    assert (len(by_first), len(by_second)) == (2, 1)
    other, by_other = tower_of(1 << 20, seed=1)
    other(0.1)
    assert len(by_other) == 1


def test_the_cache_stops_growing_at_its_limit_and_a_damaged_file_is_made_again(tower_of, tmp_path):
    encode, encoded = tower_of(1500)  # a frame is 16 x 16 floats
    before = encode(0.1, 0.2)
    [file] = tmp_path.glob("towers/*/*")
    file.write_bytes(b"damaged")
    assert encode(0.1) == pytest.approx(before[:1])
    assert len(encoded) == 3
