"""Two-layer models with random weights, one for each family of the `gpu` preset. They take video natively."""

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
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% if turn.content is string %}{{ turn.content }}{% else %}{% for part in turn.content %}"
    "{% if part.type == 'image' %}IMAGE{% elif part.type == 'video' %}VIDEO{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_model(family, folder):
    torch.manual_seed(0)
    config, processor = FAMILIES[family]()
    model = tf.AutoModelForImageTextToText.from_config(config)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.generation_config.pad_token_id = processor.tokenizer.pad_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if family == "llava-onevision":  # vLLM wants the names of the published weights, which transformers shortens
        weights = load_file(folder / "model.safetensors")
        renamed = {re.sub(r"^vision_tower\.(?!vision_model)", r"\g<0>vision_model.", k): v for k, v in weights.items()}
        save_file(renamed, folder / "renamed", {"format": "pt"})
        (folder / "renamed").replace(folder / "model.safetensors")
    return folder


def write_adapter(model_folder, folder):
    """Write a LoRA adapter that changes the model's answers. Its rank is above vLLM's default limit."""
    import peft

    torch.manual_seed(1)
    model = tf.AutoModelForImageTextToText.from_pretrained(model_folder)
    lora = peft.LoraConfig(r=24, lora_alpha=48, target_modules=".*language_model.*(q|v)_proj", init_lora_weights=False)
    peft.get_peft_model(model, lora).save_pretrained(folder)
    return folder


def _qwen3_vl():
    tokenizer = _tokenizer(
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
    vision = {"depth": 2, "num_heads": 2, "out_hidden_size": 128, "num_position_embeddings": 16}
    config = tf.Qwen3VLConfig(
        text_config=_TEXT | {"vocab_size": len(tokenizer), "head_dim": 64, "rope_parameters": rope},
        vision_config=_VISION | vision | {"deepstack_visual_indexes": [0]},
        **_ids(tokenizer, "image", "video", "vision_start", "vision_end"),
    )
    pictures = {"patch_size": 16, "size": {"shortest_edge": 1024, "longest_edge": 1 << 17}}
    pictures |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}  # vLLM takes those of images for video too
    return config, tf.Qwen3VLProcessor(
        image_processor=tf.Qwen2VLImageProcessor(**pictures),
        video_processor=tf.Qwen3VLVideoProcessor(**pictures),
        tokenizer=tokenizer,
        chat_template=_template(*(f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video"))),
    )


def _internvl():
    tokenizer = _tokenizer(
        start_image_token="<img>", end_image_token="</img>", context_image_token="<IMG_CONTEXT>", video_token="<video>"
    )
    vision = {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}
    config = tf.InternVLConfig(
        text_config=_TEXT | {"model_type": "qwen3", "vocab_size": len(tokenizer), "head_dim": 64},
        vision_config=_VISION | vision,
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    config.text_config.architectures = ["Qwen3ForCausalLM"]
    size = {"height": 56, "width": 56}
    return config, tf.InternVLProcessor(
        image_processor=tf.GotOcr2ImageProcessor(size=size),
        video_processor=tf.InternVLVideoProcessor(size=size),
        tokenizer=tokenizer,
        image_seq_length=4,
        chat_template=_template("<IMG_CONTEXT>\n", "<video>\n"),
    )


def _llava_onevision():
    tokenizer = _tokenizer(image_token="<image>", video_token="<video>")
    vision = {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}
    config = tf.LlavaOnevisionConfig(
        text_config=_TEXT | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        vision_config=_VISION | vision | {"model_type": "siglip_vision_model", "vision_use_head": False},
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        image_grid_pinpoints=[[56, 56]],
    )
    config.text_config.architectures = ["Qwen2ForCausalLM"]
    size = {"height": 56, "width": 56}
    return config, tf.LlavaOnevisionProcessor(
        image_processor=tf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=[[56, 56]]),
        video_processor=tf.LlavaOnevisionVideoProcessor(size=size),
        tokenizer=tokenizer,
        num_image_tokens=16,
        vision_feature_select_strategy="full",
        chat_template=_template("<image>", "<video>"),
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
