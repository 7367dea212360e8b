"""The encoder's cosines are those of transformers' own forward pass. The models are tiny, with random weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from langview.errors import InputError
from langview.inference.placement import schedule_passes
from langview.inference.stage import Request, one_query_per_clip
from langview.models import cues
from langview.models.captioners.engines import captioner_stage
from langview.models.cues.image_text import ImageTextEngine
from langview.models.encoders.tokens import unpack
from langview.runtime.hardware import GIB, Gpu, Hardware, Node

TEXTS = "cuts an onion", "stirs a pot"
WORDS = ["<pad>", "<unk>", *" ".join(TEXTS).split(), "<end>"]
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
FAMILIES = {
    "siglip": ("Siglip", "SiglipImageProcessor", {}, {}),
    "clip": ("CLIP", "CLIPImageProcessor", {}, {}),
    "xclip": (
        "XCLIP",
        "VideoMAEImageProcessor",
        {"num_frames": 3, "mit_hidden_size": 16, "mit_num_attention_heads": 2},
        {"projection_dim": 16, "prompt_num_attention_heads": 2},
    ),
}


def write_encoder(family, folder):
    name, images, vision, whole = FAMILIES[family]
    torch.manual_seed(0)
    text = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 16}
    text |= {"bos_token_id": None, "pad_token_id": 0, "eos_token_id": len(WORDS) - 1}
    config = getattr(transformers, f"{name}Config")(
        text_config=text, vision_config=SIZES | {"image_size": 32, "patch_size": 8} | vision, **whole
    )
    model = getattr(transformers, f"{name}Model")(config).eval()
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", len(WORDS) - 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", unk_token="<unk>")
    pictures = getattr(transformers, images)(do_resize=False, do_center_crop=False)
    model.save_pretrained(folder)
    getattr(transformers, f"{name}Processor")(pictures, tokenizer).save_pretrained(folder)
    return model, pictures, tokenizer


@pytest.mark.parametrize("family", FAMILIES)
def test_the_answers_are_the_models_own_cosines(family, tmp_path):
    model, pictures, tokenizer = write_encoder(family, tmp_path)
    settings = cues.encoder_model(str(tmp_path)).model_copy(update={"precision": "float32"})
    settings = ImageTextEngine.prepare(settings, Hardware(()))
    clips = np.random.default_rng(0).integers(256, size=(2, settings.frames, 32, 32, 3), dtype=np.uint8)
    queries = "Cuts an onion", TEXTS[1], cues.EMBEDDING, cues.TOKENS

    answers = ImageTextEngine(settings).answer([Request(frames, 1.0, queries) for frames in clips])

    assert (settings.frames, settings.size) == (3 if family == "xclip" else 1, 32)
    words = tokenizer(list(TEXTS), padding="max_length", max_length=16, return_tensors="pt").input_ids
    for frames, answer in zip(clips, answers, strict=True):
        with torch.inference_mode():
            view = model(words, pictures(list(frames), return_tensors="pt").pixel_values)
            view = (view.video_embeds if family == "xclip" else view.image_embeds)[0]
            texts = torch.nn.functional.normalize(model.get_text_features(words).pooler_output, dim=-1)
        np.testing.assert_allclose([answer[text] for text in queries[:2]], texts @ view, atol=1e-4)
        np.testing.assert_allclose(cues.embedding(answer[cues.EMBEDDING]), view, atol=2e-3)
        assert unpack(answer[cues.TOKENS]).shape[-3:] == (4, 4, 16)


def test_a_model_with_no_text_tower_is_refused(tmp_path):
    transformers.ViTConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no encoder of both pictures and text"):
        ImageTextEngine.prepare(cues.encoder_model(str(tmp_path)), Hardware(()))


def test_the_encoder_is_placed_on_a_known_gpu_though_its_precision_is_open(tmp_path):
    write_encoder("siglip", tmp_path)

    def passes(gib):
        hardware = Hardware((Node(16, 1, 64 * GIB, Gpu("card", int(gib * GIB), (9, 0))),))
        settings = ImageTextEngine.prepare(cues.encoder_model(str(tmp_path)), hardware)
        return schedule_passes([captioner_stage(settings, hardware, one_query_per_clip, None)], hardware)

    assert len(passes(80)) == 1
    with pytest.raises(InputError, match=r"needs at least 1\.0 GiB"):
        passes(0.5)


def test_a_thread_keeps_its_texts_while_another_makes_room_for_new_ones(tmp_path, monkeypatch):
    write_encoder("siglip", tmp_path)
    engine = ImageTextEngine(ImageTextEngine.prepare(cues.encoder_model(str(tmp_path)), Hardware(())))
    frames = np.zeros((1, 32, 32, 3), np.uint8)
    expected = engine.answer([Request(frames, 1.0, TEXTS[:1])])
    monkeypatch.setattr("langview.models.cues.image_text_model._TEXTS_KEPT", 0)

    def interrupt(*_):
        hook.remove()
        with ThreadPoolExecutor() as other:
            other.submit(engine.answer, [Request(frames, 1.0, TEXTS[1:])]).result()

    hook = engine._model._model.vision_model.register_forward_pre_hook(interrupt)
    assert engine.answer([Request(frames, 1.0, TEXTS[:1])]) == expected
