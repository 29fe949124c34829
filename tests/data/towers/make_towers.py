"""Writes the folders beside this file. It needs torch and transformers 5.17.

Each is a tiny random encoder. Its weights file also holds `test.input`, as Plan::encode takes it,
and `test.features`, which is what transformers makes of that in f32.
"""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file

VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 2}
TEXT = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4, "vocab_size": 8}
GEMMA4_TEXT = TEXT | {"hidden_size_per_layer_input": 0}


def randomized(model):
    """Gives every tensor values that move the output, and that bf16 holds exactly."""
    for name, tensor in model.state_dict().items():
        noise = torch.randn(tensor.shape)
        if name.endswith(("put_min", "put_max")):
            values = (1.5 + 0.2 * noise) * (-1 if name.endswith("min") else 1)
        elif tensor.dim() == 1:
            values = tensor.round().clamp(0, 1) + 0.25 * noise
        else:
            values = noise / (2 if "pos" in name.split(".")[-1] else tensor[0].numel() ** 0.5)
        tensor.copy_(values.bfloat16())
    return model.eval()


def save(name, model, config, given, features):
    """`config` is written as it is, so that the keys it omits test the defaults."""
    folder = Path(__file__).parent / name
    folder.mkdir(exist_ok=True)
    tensors = {
        key: tensor.bfloat16().contiguous()
        for key, tensor in model.state_dict().items()
        if not any(part in key for part in ("language_model", "lm_head"))
    }
    tensors |= {"test.input": given.contiguous(), "test.features": features.contiguous()}
    save_file(tensors, folder / "model.safetensors")
    config = {"model_type": model.config.model_type} | config
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    return folder


def build(model_class, config):
    return randomized(model_class(model_class.config_class(**json.loads(json.dumps(config)))))


def dinov2():
    """Positions that shrink one way and grow the other."""
    config = VIT | {"image_size": 10, "mlp_ratio": 2}
    model, image = build(hf.Dinov2Model, config), torch.randn(3, 6, 14)
    folder = save("dinov2", model, config, image, model(image[None]).pooler_output)
    processor = {"image_processor_type": "BitImageProcessor", "crop_size": [6, 14]}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor) + "\n")


def dinov2_classifier():
    config = VIT | {"image_size": 6, "use_swiglu_ffn": True, "num_labels": 5}
    model, image = build(hf.Dinov2ForImageClassification, config), torch.randn(3, 6, 6)
    save("dinov2-classifier", model, config, image, model(image[None]).logits)


def vit_pooler():
    """With the names that transformers 5 has in memory, and heads of an odd size."""
    config = VIT | {"hidden_size": 14, "image_size": 6, "intermediate_size": 20}
    config |= {"qkv_bias": False, "pooler_output_size": 7}
    model, image = build(hf.ViTModel, config), torch.randn(3, 6, 6)
    save("vit-pooler", model, config, image, model(image[None]).pooler_output)


def siglip_classifier():
    """The image's last line and column fall outside all patches."""
    vision = VIT | {"image_size": 7, "intermediate_size": 20, "vision_use_head": False}
    config = {"vision_config": vision, "num_labels": 5}
    model, image = build(hf.SiglipForImageClassification, config), torch.randn(3, 7, 7)
    save("siglip-classifier", model, config, image, model(image[None]).logits)


def patches_of(image, side):
    columns, rows = (torch.arange(size // side) for size in (image.shape[2], image.shape[1]))
    places = torch.cartesian_prod(rows, columns).flip(-1)
    patches = image.unfold(1, side, side).unfold(2, side, side).permute(1, 2, 3, 4, 0)
    return patches.reshape(1, len(places), -1), places[None]


def gemma4_vision():
    """Grouped heads, with clipping and standardisation together."""
    vision = VIT | {"intermediate_size": 20, "num_key_value_heads": 1, "head_dim": 12}
    vision |= {"pooling_kernel_size": 2, "position_embedding_size": 8}
    vision |= {"use_clipped_linears": True, "standardize": True}
    config = {"text_config": GEMMA4_TEXT, "vision_config": vision}
    model, image = build(hf.Gemma4Model, config), torch.rand(3, 8, 12)
    rows = model.vision_tower(*patches_of(image, 2)).last_hidden_state
    save("gemma4-vision", model, config, image, model.embed_vision(rows))


def unified_vision():
    """With the names that transformers 5 has in memory."""
    vision = {"patch_size": 2, "pooling_kernel_size": 2, "mm_posemb_size": 4}
    vision |= {"mm_embed_dim": 16, "output_proj_dims": 16}
    config = {"text_config": TEXT, "vision_config": vision}
    model, image = build(hf.Gemma4UnifiedModel, config), torch.rand(3, 8, 12)
    rows = model.embed_vision(*patches_of(image, 4), return_dict=True).pooler_output
    save("unified-vision", model, config, image, rows[0])


def gemma4_audio():
    """Chunks that are shorter than the window, and a bound that bites.

    This needs the default attention, `sdpa`. Under `eager`, transformers inverts the tower's mask.
    """
    audio = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    audio |= {"subsampling_conv_channels": [8, 3], "output_proj_dims": 10, "conv_kernel_size": 3}
    audio |= {"attention_chunk_size": 3, "attention_context_left": 7, "attention_logit_cap": 3.0}
    audio |= {"gradient_clipping": 2.0, "rms_norm_eps": 0.01}
    config = {"text_config": GEMMA4_TEXT, "audio_config": audio}
    model, frames = build(hf.Gemma4Model, config), torch.randn(80, 8)
    rows = model.audio_tower(frames[None], torch.ones(1, 80, dtype=torch.bool)).last_hidden_state
    padded = torch.nn.functional.pad(frames, (0, 0, 3, 0))
    under = 4 * torch.arange(20)[:, None] + torch.tensor([0, 1, 2, 2, 3, 4, 4, 5, 6])
    save("gemma4-audio", model, config, padded[under].flatten(1), model.embed_audio(rows[0]))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for make in (
        dinov2,
        dinov2_classifier,
        vit_pooler,
        siglip_classifier,
        gemma4_vision,
        unified_vision,
        gemma4_audio,
    ):
        torch.manual_seed(0)
        make()
