"""Detectors of one or two layers with random weights, for the families that are too large to test for real."""

import torch
import transformers as tf

_LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_SQUARE = {"height": 64, "width": 64}


def write_detector(family, folder):
    torch.manual_seed(0)
    for part in _FAMILIES[family]():
        part.save_pretrained(folder)
    return folder


def _tokenizer():
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "person", "hand", "cup"]
    # Grounding DINO knows BERT's own numbers for the tokens that part phrases.
    vocabulary = {f"unused{index}": index for index in range(1013)}
    for word, index in {**{word: at for at, word in enumerate(words)}, "[CLS]": 101, "[SEP]": 102, ".": 1012}.items():
        del vocabulary[f"unused{index}"]
        vocabulary[word] = index
    return tf.BertTokenizer(vocab=vocabulary, model_max_length=16)


def _grounding_dino():
    backbone = tf.SwinConfig(embed_dim=8, depths=[1, 1, 1], num_heads=[1, 1, 1], window_size=2, out_indices=[2, 3])
    config = tf.GroundingDinoConfig(
        backbone_config=backbone,
        text_config=tf.BertConfig(vocab_size=1013, **_LAYERS),
        d_model=32,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        encoder_layers=1,
        decoder_layers=2,
        num_queries=6,
        num_feature_levels=2,
        max_text_len=16,
    )
    pictures = tf.GroundingDinoImageProcessor(size={"shortest_edge": 48, "longest_edge": 64})
    return tf.GroundingDinoForObjectDetection(config), tf.GroundingDinoProcessor(pictures, _tokenizer())


def _owlv2():
    config = tf.Owlv2Config(
        text_config={"vocab_size": 1013, "bos_token_id": 101, "eos_token_id": 102, **_LAYERS},
        vision_config={"image_size": 64, "patch_size": 16, **_LAYERS},
        projection_dim=32,
    )
    model = tf.Owlv2ForObjectDetection(config)
    for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
        torch.nn.init.normal_(weights, std=0.02)
    return model, tf.Owlv2Processor(tf.Owlv2ImageProcessor(size=_SQUARE), _tokenizer())


def _sam():
    vision = {"image_size": 64, "output_channels": 32, "num_pos_feats": 16, "mlp_dim": 32, "window_size": 2, **_LAYERS}
    config = tf.SamConfig(
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "iou_head_hidden_dim": 32},
    )
    return tf.SamModel(config), tf.SamProcessor(tf.SamImageProcessor(size={"longest_edge": 64}, pad_size=_SQUARE))


def _vitpose():
    backbone = tf.VitPoseBackboneConfig(num_experts=2, part_features=8, out_indices=[1], **_LAYERS)
    model = tf.VitPoseForPoseEstimation(tf.VitPoseConfig(backbone_config=backbone, num_labels=17))
    torch.nn.init.constant_(model.head.conv.bias, 0.5)  # so that some joints count as visible
    return model, tf.VitPoseImageProcessor()


_FAMILIES = {"grounding-dino": _grounding_dino, "owlv2": _owlv2, "sam": _sam, "vitpose": _vitpose}
