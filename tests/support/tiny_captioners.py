"""Two-layer models with random weights, one for each family of the `gpu` preset. They take video natively.

They keep the quirks of the published files, which docs/captioners.md lists. With `full_size`, frames
are as large, and give as many tokens, as in the published models.
"""

import json
import re

import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

# Weights this large make a likelihood depend clearly on the frames.
_SPREAD = 0.1
_TEXT = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": _SPREAD,
}
_VISION = {"hidden_size": 128, "intermediate_size": 128, "initializer_range": _SPREAD}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% if turn.content is string %}{{ turn.content }}{% else %}{% for part in turn.content %}"
    "{% if part.type == 'image' %}IMAGE{% elif part.type == 'video' %}VIDEO{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# It takes no plain text as a turn, and has no line break after a role or a turn.
_LLAVA_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }} "
    "{% for part in turn.content %}{{ '\\n' + part.text if part.type == 'text' else '<' + part.type + '>' }}"
    "{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_model(family, folder, *, resize=None, device="cpu", dtype=torch.float32, **options):
    torch.manual_seed(0)
    config, processor = FAMILIES[family](**options)
    with torch.device(device):
        model = tf.AutoModelForImageTextToText.from_config(resize(config) if resize else config, dtype=dtype)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.generation_config.pad_token_id = processor.tokenizer.pad_token_id
    if family == "qwen3-vl":
        model.generation_config.update(do_sample=True, temperature=0.7, top_k=20, top_p=0.8)
    model.save_pretrained(folder)
    _save_as_published(processor, folder)
    if family == "qwen3-vl":
        _edit(folder / "config.json", _spell_rope_as_published)
    if family != "internvl":
        template = folder / "chat_template.jinja"
        template.with_suffix(".json").write_text(json.dumps({"chat_template": template.read_text()}))
        template.unlink()
    if family == "internvl":  # transformers then takes its output layer for tied, though it has its own weights
        _edit(folder / "config.json", lambda config: config.pop("tie_word_embeddings"))
    if family == "llava-onevision":
        _edit(folder / "config.json", lambda config: config.update(tie_word_embeddings=False))  # even where it is tied
        # vLLM wants the names of the published weights, which transformers shortens.
        weights = load_file(folder / "model.safetensors")
        renamed = {re.sub(r"^vision_tower\.(?!vision_model)", r"\g<0>vision_model.", k): v for k, v in weights.items()}
        save_file(renamed, folder / "renamed", {"format": "pt"})
        (folder / "renamed").replace(folder / "model.safetensors")
    return folder


def _save_as_published(processor, folder):
    """The published models have a file for each part of the processor, where transformers now writes one."""
    processor.save_pretrained(folder)
    for part, file in [("image_processor", "preprocessor_config"), ("video_processor", "video_preprocessor_config")]:
        settings = _edit(folder / "processor_config.json", lambda whole, part=part: whole.pop(part))
        (folder / f"{file}.json").write_text(json.dumps(settings | {"processor_class": type(processor).__name__}))


def _spell_rope_as_published(config):
    rope = config["text_config"].pop("rope_parameters")
    config["text_config"] |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}


def _edit(file, change):
    content = json.loads(file.read_text())
    result = change(content)
    file.write_text(json.dumps(content))
    return result


def write_adapter(model_folder, folder):
    """Write a LoRA adapter that changes the model's answers. Its rank is above vLLM's default limit."""
    import peft

    torch.manual_seed(1)
    model = tf.AutoModelForImageTextToText.from_pretrained(model_folder)
    lora = peft.LoraConfig(r=24, lora_alpha=48, target_modules=".*language_model.*(q|v)_proj", init_lora_weights=False)
    peft.get_peft_model(model, lora).save_pretrained(folder)
    return folder


def _text(full_size):
    return _TEXT | {"max_position_embeddings": 8192} if full_size else _TEXT


def _qwen3_vl(full_size=False):
    tokenizer = _tokenizer(
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
    vision = {"depth": 2, "num_heads": 2, "out_hidden_size": 128, "num_position_embeddings": 16}
    config = tf.Qwen3VLConfig(
        text_config=_text(full_size) | {"vocab_size": len(tokenizer), "head_dim": 64, "rope_parameters": rope},
        vision_config=_VISION | vision | {"deepstack_visual_indexes": [0]},
        **_ids(tokenizer, "image", "video", "vision_start", "vision_end"),
    )
    pictures = _HALVES | {"patch_size": 16}
    budgets = [(1 << 16, 1 << 24), (1 << 12, 24 << 20)] if full_size else [(1 << 13, 1 << 16), (1 << 12, 1 << 17)]
    images, videos = ({"shortest_edge": least, "longest_edge": most} for least, most in budgets)
    return config, tf.Qwen3VLProcessor(
        image_processor=tf.Qwen2VLImageProcessor(**pictures, size=images),
        video_processor=tf.Qwen3VLVideoProcessor(**pictures, size=videos),
        tokenizer=tokenizer,
        chat_template=_template(*(f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video"))),
    )


def _internvl(full_size=False, video_as_published=True):
    side, video_side = (448, 384) if full_size else (56, 48)
    tokenizer = _tokenizer(
        start_image_token="<img>", end_image_token="</img>", context_image_token="<IMG_CONTEXT>", video_token="<video>"
    )
    vision = {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": [side, side], "patch_size": [14, 14]}
    config = tf.InternVLConfig(
        text_config=_text(full_size) | {"model_type": "qwen3", "vocab_size": len(tokenizer), "head_dim": 64},
        vision_config=_VISION | vision,
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=(side // 28) ** 2,
        tie_word_embeddings=False,
    )
    config.text_config.architectures = ["Qwen3ForCausalLM"]
    images = IMAGENET | {"size": {"height": side, "width": side}}
    videos = _CLIP | {"size": {"height": video_side, "width": video_side}} if video_as_published else images
    return config, tf.InternVLProcessor(
        image_processor=tf.GotOcr2ImageProcessor(**images, crop_to_patches=False),
        video_processor=tf.InternVLVideoProcessor(**videos),
        tokenizer=tokenizer,
        image_seq_length=(side // 28) ** 2,
        chat_template=_template("<IMG_CONTEXT>\n", "<video>\n"),
    )


def _llava_onevision(full_size=False, tied=False):
    """As at the published 384 px, the patches leave a margin, and a side has an odd number. The 0.5B model is tied."""
    side = 384 if full_size else 76
    tokenizer = _tokenizer(image_token="<image>", video_token="<video>")
    text = {"vocab_size": len(tokenizer) + 8, "tie_word_embeddings": tied}
    vision = {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": side, "patch_size": 14}
    grids = [[side * rows, side * columns] for rows in (1, 2) for columns in (1, 2)]
    config = tf.LlavaOnevisionConfig(
        text_config=_text(full_size) | text | {"model_type": "qwen2"},
        vision_config=_VISION | vision | {"model_type": "siglip_vision_model", "vision_use_head": False},
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        image_grid_pinpoints=grids,
    )
    config.text_config.architectures = ["Qwen2ForCausalLM"]
    pictures = _HALVES | {"size": {"height": side, "width": side}}
    return config, tf.LlavaOnevisionProcessor(
        image_processor=tf.LlavaOnevisionImageProcessor(**pictures, image_grid_pinpoints=grids),
        video_processor=tf.LlavaOnevisionVideoProcessor(**pictures),
        tokenizer=tokenizer,
        num_image_tokens=(side // 14) ** 2,
        vision_feature_select_strategy="full",
        chat_template=_LLAVA_TEMPLATE,
    )


def _tokenizer(**special):
    """A token for each byte."""
    vocabulary = {sign: number for number, sign in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    core = Tokenizer(models.BPE(vocabulary, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<|im_start|>"])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|endoftext|>", extra_special_tokens=special
    )


def _ids(tokenizer, *names):
    return {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in names}


def _template(image, video):
    # Jinja drops a line break that follows a block, so these are written as expressions.
    return _TEMPLATE.replace("IMAGE", f"{{{{ {image!r} }}}}").replace("VIDEO", f"{{{{ {video!r} }}}}")


FAMILIES = {"qwen3-vl": _qwen3_vl, "internvl": _internvl, "llava-onevision": _llava_onevision}
